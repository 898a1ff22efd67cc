// Two coroutines take turns, and a macro chooses how they switch stacks.
#define _GNU_SOURCE
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define SAVE "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
#define RESTORE "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
#define TYPED(name, code) __asm__(".text\n.type " #name ",@function\n" #name ":\n" code ".size " #name ",.-" #name)

enum { SIZE = 1 << 16 };
static int turn; // 0 for main, 1 for the other
static void other(void);

static void **new_stack(void) {
	return (void **)((char *)mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0) + SIZE) - 2;
}

#if defined LONGJMP // with the jump far below the setjmp
static jmp_buf places[2];
KEEP void land(void) { _longjmp(places[turn], 1); }
KEEP void leap(void) { land(); }
KEEP void pass(void) { turn = !turn, leap(); }
KEEP void yield(void) { if (!_setjmp(places[turn])) pass(); }
KEEP void prepare(void) {
	volatile char *gap = alloca(SIZE);
	*gap = 0;
	if (_setjmp(places[1])) other();
}

#elif defined CONTEXT || defined TIMER // by a handler that edits what the kernel has saved
static gregset_t parked;
static volatile int switches;
KEEP void on_signal(int number, siginfo_t *info, void *context) {
	greg_t *live = ((ucontext_t *)context)->uc_mcontext.gregs;
	for (int r = REG_R8; r <= REG_EFL; r++) {
		greg_t kept = live[r];
		live[r] = parked[r], parked[r] = kept;
	}
	switches++;
}
static void park_other(void) { parked[REG_RIP] = (greg_t)other, parked[REG_RSP] = (greg_t)(new_stack() + 1); }
#ifdef CONTEXT
KEEP void yield(void) { raise(SIGUSR1); }
KEEP void prepare(void) {
	park_other();
	sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, 0);
}
#else // in the middle of a function that calls nothing, and with no import that tells of a handler
KEEP void spin(int before) { while (switches == before) {} }
KEEP void yield(void) {
	int before = switches;
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
	spin(before);
	__asm__ volatile("");
}
void sigreturn_stub(void), raw_sigaction(int, void *);
TYPED(sigreturn_stub, "mov $15,%eax; syscall; ud2\n");
TYPED(raw_sigaction, "xor %edx,%edx; mov $8,%r10d; mov $13,%eax; syscall; ret\n");
KEEP void prepare(void) {
	const long has_restorer = 0x04000000;
	park_other();
	raw_sigaction(SIGVTALRM, (long[]){(long)on_signal, SA_SIGINFO | has_restorer, (long)sigreturn_stub, 0});
}
#endif

#else // by assembly
void swap(void ***save, void **load);
#if defined NAMELESS // without a type, a size or CFI
__asm__(".text\nswap:\n" SAVE "mov %rsp,(%rdi); mov %rsi,%rsp\n" RESTORE);
#elif defined LEAVE // through rbp, never naming rsp as a target
TYPED(swap, SAVE "push %rax; mov %rsp,(%rdi); mov %rsi,%rbp; leave\n" RESTORE);
#define EXTRA 1
#elif defined DISTANCE // as if by alloca
TYPED(swap, SAVE "mov %rsp,(%rdi); mov %rsp,%rax; sub %rsi,%rax; sub %rax,%rsp\n" RESTORE);
#elif defined HALF // by the lower half of rsp, on stacks that lie low
TYPED(swap, SAVE "mov %rsp,(%rdi); mov %esi,%esp\n" RESTORE);
#endif
#ifndef EXTRA
#define EXTRA 0
#endif
static void **tops[2];
KEEP void yield(void) {
	turn = !turn;
	swap(&tops[!turn], tops[turn]);
	__asm__ volatile("");
}
static void **frame_for(void (*start)(void)) {
	void **top = new_stack();
	*top = start;
	return top - 6 - EXTRA;
}
KEEP void prepare(void) { tops[1] = frame_for(other); }
#endif

// Each side yields from a place of its own, so that a mixed-up return shows.
KEEP void main_step(int n) { yield(), printf("main %d\n", n); }
KEEP void other_step(int n) { yield(), printf("other %d\n", n); }

static void other(void) {
	for (int n = 0;; n++) other_step(n);
}

static void run(void) {
	for (int n = 0; n < 3; n++) main_step(n);
	puts("done");
	fflush(stdout);
	_exit(0);
}

int main(void) {
	prepare();
#ifdef HALF
	swap(&tops[0], frame_for(run));
#endif
	run();
}
