// Usage: tasks MODE. It starts threads and processes, each of which passes its own ids to who.
#include "live.h"
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>

static long *made;
static char *self;
static char stack[1 << 18] __attribute__((aligned(4096)));

TRACED long who(long pid, long tid) { return tid; }

// It needs no thread-local storage, which a raw clone lacks.
static inline long raw(long number) {
	__asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
	return number;
}

static void calls_as(long pid, long tid, int n) {
	for (int i = 0; i < n; i++) EXPECT(who(pid, tid) == tid);
	ADD(*made, n);
}

static void calls(int n) { calls_as(raw(SYS_getpid), raw(SYS_gettid), n); }
static void *one_call(void *p) { return calls(1), p; }
static int many_calls(void *p) { return calls(200), 0; }

static void report(void) { dprintf(2, "made %ld calls of who\n", *made); }

static long shared_kb(void) {
	char line[256];
	long kb = -1;
	FILE *status = fopen("/proc/self/status", "r");
	while (fgets(line, sizeof line, status)) sscanf(line, "RssShmem: %ld", &kb);
	fclose(status);
	return kb;
}

static void short_threads(void) {
	long peak = 0;
	for (int round = 0; round < 5000; round++) {
		pthread_t some[4];
		for (int i = 0; i < COUNT(some); i++) some[i] = start(one_call, NULL);
		for (int i = 0; i < COUNT(some); i++) pthread_join(some[i], NULL);
		long kb = round % 100 == 99 ? shared_kb() : 0;
		if (kb > peak) peak = kb;
	}
	dprintf(2, "at most %ld kB of shared memory\n", peak);
}

// The parent makes calls while its child does, and after it.
static void beside(pid_t child) {
	if (child == 0) calls(200), _exit(0);
	calls(200);
	reap(child);
	calls(1);
}

static void *forks(void *p) {
	pid_t child = fork();
	if (child == 0) beside(fork()), pthread_join(start(one_call, NULL), NULL);
	beside(child);
	return p;
}

static void vforks(void) {
	for (int i = 0; i < 3; i++) {
		pid_t child = vfork();
		if (child == 0) calls(3), i ? _exit(0) : (void)execl(self, self, "plain", NULL);
		beside(child);
	}
}

static void spawns(void) {
	pid_t child;
	EXPECT(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "plain", NULL}, environ) == 0);
	beside(child);
}

static void library_clones(void) {
	beside(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
	beside(syscall(SYS_clone3, &(struct clone_args){.exit_signal = SIGCHLD}, sizeof(struct clone_args)));
	beside(clone(many_calls, stack + sizeof stack, CLONE_VM, NULL));
}

// The child runs many_calls on the other stack, with its parent's thread pointer, and exits.
static long inline_clone(long flags, int *cleared) {
	long result = SYS_clone;
	register int *r10 __asm__("r10") = cleared;
	__asm__ volatile("syscall; test %%eax, %%eax; jnz 1f; call *%%rbx; xor %%edi, %%edi; mov $60, %%eax; syscall; 1:"
	                 : "+a"(result)
	                 : "D"(flags), "S"(stack + sizeof stack), "r"(r10), "b"(many_calls)
	                 : "rcx", "r11", "memory");
	return result;
}

static void inline_clones(void) {
	static int alive = 1;
	beside(raw(SYS_fork));
	beside(inline_clone(SIGCHLD, NULL));
	beside(inline_clone(CLONE_VM | SIGCHLD, NULL));
	EXPECT(inline_clone(CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID, &alive) > 0);
	calls(200);
	while (GET(alive)) syscall(SYS_futex, &alive, FUTEX_WAIT, 1, NULL);
}

static void *exec_plain(void *p) {
	calls(2);
	report();
	execl(self, self, "plain", NULL);
	EXPECT(!"exec");
}

// The mounted /proc belongs to the outer namespace, and so gives the ids that the recorder sees.
static void *outer_calls(void *p) {
	char link[64] = "";
	long pid, tid;
	EXPECT(readlink("/proc/thread-self", link, sizeof link - 1) > 0 && sscanf(link, "%ld/task/%ld", &pid, &tid) == 2);
	calls_as(pid, tid, 20);
	return p;
}

static void namespaces(void) {
	pid_t child = fork();
	if (child) return beside(child);
	if (unshare(CLONE_NEWUSER | CLONE_NEWPID)) dprintf(2, "unsupported: no namespaces\n"), _exit(0);
	if ((child = fork())) reap(child), _exit(0);
	EXPECT(getpid() == 1);
	outer_calls(NULL);
	pthread_join(start(outer_calls, NULL), NULL);
	if ((child = fork())) reap(child);
	outer_calls(NULL);
	_exit(0);
}

// The thread ends in the middle of this call.
TRACED void *last_call(void *tid) {
	*(long *)tid = raw(SYS_gettid);
	calls(3);
	pthread_exit(NULL);
}

// Threads and processes take turns with one id, and the threads share one stack. It needs a PID namespace of its own.
static void reuse(void) {
	const long id = 5000;
	long tid, reused = 0;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof stack);
	int last = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
	for (int i = 0; i < 60; i++) {
		pthread_t thread;
		if (pwrite(last, "4999", 4, 0) != 4) return (void)dprintf(2, "unsupported: no ns_last_pid\n");
		if (i % 3 == 2) beside(tid = fork());
		else EXPECT(pthread_create(&thread, &attributes, last_call, &tid) == 0 && pthread_join(thread, NULL) == 0);
		reused += tid == id;
		while (syscall(SYS_tgkill, getpid(), tid, 0) == 0) usleep(100);
	}
	EXPECT(reused > 30);
}

int main(int argc, char **argv) {
	self = argv[0];
	made = shared_page();
	await_recorder();
	calls(1);
#define IS(word) (strcmp(argv[1], word) == 0)
	if (IS("short-threads")) short_threads();
	else if (IS("fork")) forks(NULL), pthread_join(start(forks, NULL), NULL);
	else if (IS("vfork")) vforks();
	else if (IS("posix_spawn")) spawns();
	else if (IS("library-clone")) library_clones();
	else if (IS("inline-clone")) inline_clones();
	else if (IS("exec-from-thread")) pthread_join(start(exec_plain, NULL), NULL);
	else if (IS("namespace")) namespaces();
	else if (IS("reuse")) reuse();
	else EXPECT(IS("plain"));
	dprintf(1, "%s is done\n", argv[1]);
	report();
}
