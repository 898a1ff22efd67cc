// Every way in which C enters and leaves a function, but for switching stacks.
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>

#include "truth.h"

WHOLE void t_leaf(void) { ENTER; LEAVE; }

WHOLE void u_between(void) { ENTER; volatile char pad[200]; pad[0] = 0; t_leaf(); LEAVE; }

WHOLE int t_fib(int n) { ENTER; int r = n < 2 ? n : t_fib(n - 1) + t_fib(n - 2); LEAVE; return r; }

WHOLE void t_alloca(int n) {
	ENTER;
	volatile char *p = __builtin_alloca(n);
	p[0] = 0;
	t_leaf();
	u_between();
	LEAVE;
}

WHOLE void t_aligned(int n) {
	ENTER;
	volatile char wide[64] __attribute__((aligned(64))), *p = __builtin_alloca(n);
	wide[0] = p[0] = 0;
	u_between();
	LEAVE;
}

static jmp_buf landing;

WHOLE void t_dive(int n) { ENTER; if (n) t_dive(n - 1); else longjmp(landing, 1); LEAVE; }

// After the jump comes a call from the same frame, from a deeper one, or none.
WHOLE void t_jump(int then) {
	ENTER;
	if (!setjmp(landing))
		t_dive(3);
	LANDED;
	if (then == 1) t_leaf();
	if (then == 2) u_between();
	LEAVE;
}

WHOLE int t_compare(const void *a, const void *b) { ENTER; LEAVE; return *(int *)a - *(int *)b; }

WHOLE void t_sort(void) { ENTER; int v[] = {3, 1, 2, 5, 4}; qsort(v, 5, sizeof *v, t_compare); LEAVE; }

static sigjmp_buf escape;

WHOLE void t_handler(int sig) { ENTER; t_leaf(); if (sig == SIGUSR2) siglongjmp(escape, 1); LEAVE; }

WHOLE void t_elsewhere(int sig) { ENTER; u_between(); if (sig == SIGUSR2) siglongjmp(escape, 1); LEAVE; }

WHOLE void t_raise(int sig) { ENTER; raise(sig); t_leaf(); LEAVE; }

WHOLE void t_signals(void *stack, int size) {
	ENTER;
	stack_t alternate = {.ss_sp = stack, .ss_size = size, .ss_flags = stack ? 0 : SS_DISABLE};
	struct sigaction action = {.sa_handler = stack ? t_elsewhere : t_handler, .sa_flags = SA_ONSTACK};
	sigaltstack(&alternate, 0);
	sigaction(SIGUSR1, &action, 0);
	sigaction(SIGUSR2, &action, 0);
	t_raise(SIGUSR1);
	if (!sigsetjmp(escape, 1))
		t_raise(SIGUSR2);
	LANDED;
	t_leaf();
	LEAVE;
}

WHOLE void t_alternate_stacks(void) {
	ENTER;
	char array[1 << 16];
	t_signals(malloc(sizeof array), sizeof array);
	t_signals(array, sizeof array); // above the interrupted calls
	LEAVE;
}

WHOLE __attribute__((cold)) void t_rare(void) { ENTER; LEAVE; }

WHOLE int t_split(int n) {
	ENTER;
	if (__builtin_expect(n < 0, 0)) {
		t_rare();
		u_between();
		LEAVE;
		return 7;
	}
	LEAVE;
	return n;
}

WHOLE void *t_thread(void *arg) { ENTER; u_between(); LEAVE; return arg; }

WHOLE __attribute__((noreturn)) void t_quit(int status) { ENTER; t_leaf(); _exit(status); }

WHOLE int t_fork(void) { ENTER; int pid = fork(); if (pid) wait(0); else FORKED; t_leaf(); LEAVE; return pid; }

WHOLE int t_forks(void) { ENTER; int pid = t_fork(); LEAVE; return pid; }

WHOLE void t_vfork(void) { ENTER; if (!vfork()) { t_leaf(); _exit(0); } wait(0); t_leaf(); LEAVE; }

WHOLE void t_exec(char *self) {
	ENTER;
	char next[16];
	sprintf(next, "%d", *serials);
	note_end(0, "unwound");
	execl(self, self, next, (char *)0);
	BARRIER;
}

// What compilers make only at some levels is written out.
void t_tail(void), t_tail_twice(void), t_tail_if(int), t_tail_through(void (*)(void));
int t_loop(int);

#define FUNCTION(name, body) __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" \
	".cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ",.-" #name "\n.p2align 4") // a patch needs five bytes
FUNCTION(t_tail, "xor %eax,%eax; jmp t_leaf");
FUNCTION(t_tail_twice, "jmp t_tail");
FUNCTION(t_tail_if, "test %edi,%edi; jne t_leaf; ret");
FUNCTION(t_tail_through, "xor %eax,%eax; jmp *%rdi");
FUNCTION(t_loop, "1: dec %edi; jg 1b; mov %edi,%eax; ret");

// note_jumper is for a call that is about to be made, and that will give its frame to the next.
WHOLE static int note_jumper(const char *name) {
	int at = note_call(name);
	shadow()->frame[at].jumps = 1;
	return at;
}

WHOLE void t_jumps(void) {
	ENTER;
	int at = note_jumper("t_tail");
	t_tail();
	note_end(at, "tail");
	note_jumper("t_tail_twice");
	note_jumper("t_tail");
	t_tail_twice();
	note_end(at, "tail");
	note_jumper("t_tail_if");
	t_tail_if(1);
	note_end(at, "tail");
	note_end(note_call("t_tail_if"), "return");
	t_tail_if(0);
	note_jumper("t_tail_through");
	t_tail_through(t_leaf);
	note_end(at, "tail");
	note_end(note_call("t_loop"), "return");
	t_loop(5);
	note_end(note_call("t_loop"), "return");
	t_loop(3);
	LEAVE;
}

WHOLE void t_all(char *self, int alternate_stacks) {
	ENTER;
	t_fib(4);
	t_alloca(100);
	t_aligned(100);
	for (int then = 0; then < 3; then++)
		t_jump(then);
	t_sort();
	t_signals(0, 0);
	if (alternate_stacks)
		t_alternate_stacks();
	t_split(1);
	t_split(-1);
	t_jumps();
	pthread_t thread;
	pthread_create(&thread, 0, t_thread, 0);
	pthread_join(thread, 0);
	if (!t_forks())
		t_quit(0);
	t_vfork();
	t_exec(self);
	LEAVE;
}

int main(int argc, char **argv) {
	if (argc == 1 || !strcmp(argv[1], "one-stack"))
		t_all(argv[0], argc == 1);
	note_end(note_call("u_start"), "return");
	*serials = atoi(argv[1]);
	t_fib(2);
	t_quit(3);
}
