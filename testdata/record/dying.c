// dying MODE: crashes in one of several ways, or nearly. Before that it prints what sigaction says of SIGSEGV.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

struct pair {
	long first, second;
};

KEEP long t_field(long p) { return ((struct pair *)p)->second; }

KEEP long t_element(long i) {
	((int *)0x100)[i + 5] = 1;
	return i;
}

KEEP long t_divide(long n) { return 100 / n; }
KEEP long t_abort(long n) { abort(); }

KEEP long t_overflow(long n) {
	volatile long frame[64] = {n};
	return t_overflow(n + 1) + frame[0];
}

KEEP long through(long (*f)(long)) { return f(0) + 1; }

static void *in_thread(void *p) { return (void *)through(t_field); }

static sigjmp_buf back;
static void jump(int signal) { siglongjmp(back, 1); }

static void show(const struct sigaction *action) {
	printf("default: %d, flags: %#x\n", action->sa_handler == SIG_DFL, action->sa_flags);
}

int main(int argc, char **argv) {
	struct sigaction old, now;
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	setbuf(stdout, NULL);
	sigaction(SIGSEGV, NULL, &old);
	show(&old);
#define IS(mode) (strcmp(argv[1], mode) == 0)
	if (IS("restored") || IS("handled")) sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump}, &old), show(&old);
	if (IS("restored")) old.sa_flags |= SA_RESTART, sigaction(SIGSEGV, &old, NULL), sigaction(SIGSEGV, NULL, &now), show(&now);
	if (sigsetjmp(back, 1)) return 0;
	if (IS("child") && fork() != 0) return wait(NULL) < 0;
	pthread_t thread;
	if (IS("thread")) pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL);
	return through(IS("element") ? t_element : IS("divide") ? t_divide : IS("abort") ? t_abort : IS("overflow") ? t_overflow : t_field) != 0;
}
