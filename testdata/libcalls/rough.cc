// Library calls that do not simply return. The program prints what it has seen, and runs the case that it is given.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

extern "C" {
long peer_next(long), peer_twice(long), peer_each(long (*)(long), long);
int peer_fill(int *, int, void (*)(int));
}

#define KEPT static __attribute__((noinline))

static jmp_buf target;
KEPT long jump(long) { longjmp(target, 7); }
KEPT void jumps() {
	if (setjmp(target) == 0)
		peer_each(jump, 1);
	printf("%ld\n", peer_next(1));
}

KEPT long thrower(long) { throw 7; }
KEPT void throws() {
	try {
		peer_each(thrower, 1);
	} catch (int n) {
		printf("%ld\n", peer_next(n));
	}
}

struct Cleanup {
	~Cleanup() { printf("%ld\n", peer_next(2)); }
};
static volatile int started;
KEPT long sleeper(long) {
	started = 1;
	return pause() + 1;
}
KEPT void *cancelled(void *) {
	Cleanup cleanup;
	return (void *)peer_each(sleeper, 1);
}
KEPT void cancels() {
	pthread_t thread;
	void *result;
	pthread_create(&thread, nullptr, cancelled, nullptr);
	while (!started) {}
	pthread_cancel(thread);
	pthread_join(thread, &result);
	printf("%d\n", result == PTHREAD_CANCELED);
}

KEPT void forks(char *self) {
	int status;
	if (fork() == 0)
		_exit(peer_next(2));
	wait(&status);
	printf("%d\n", WEXITSTATUS(status));
	if (vfork() == 0) {
		execl(self, self, "child", nullptr);
		_exit(1);
	}
	wait(&status);
	printf("%d\n", WEXITSTATUS(status));
}

// RTLD_NEXT goes by the return address, also after a tail call.
KEPT void *next(const char *name) { return dlsym(RTLD_NEXT, name); }
KEPT void looks() { printf("%d %d\n", next("peer_twice") != nullptr, dlopen("libm.so.6", RTLD_NOW) != nullptr); }

static ucontext_t home, fiber;
KEPT void yield() { swapcontext(&fiber, &home); }
KEPT void in_fiber() {
	for (;;) {
		peer_twice(1);
		yield();
	}
}
KEPT void switches() {
	static char stack[1 << 16];
	getcontext(&fiber);
	fiber.uc_stack = {stack, 0, sizeof stack};
	makecontext(&fiber, in_fiber, 0);
	for (int i = 0; i < 2; i++) {
		swapcontext(&home, &fiber);
		printf("%ld\n", peer_next(i));
	}
}

// Calls with outputs nest, are left by longjmp, and run in threads and in a signal handler.
KEPT void nest(int n) {
	int out;
	if (n % 20 > 1)
		peer_fill(&out, n - 1, nest);
	__asm__ volatile("nop");
}
KEPT void escape(int) { longjmp(target, 1); }
KEPT void handler(int) {
	int saved = errno;
	nest(22);
	errno = saved;
}
KEPT void *filler(void *n) {
	for (int i = 0; i < 1500; i++)
		nest((long)n);
	return nullptr;
}
KEPT void fills() {
	int out;
	nest(13);
	if (setjmp(target) == 0)
		peer_fill(&out, 19, escape);
	nest(63);
	signal(SIGALRM, handler);
	itimerval often = {{0, 200}, {0, 200}}, never = {};
	setitimer(ITIMER_REAL, &often, nullptr);
	pthread_t threads[2];
	for (long i = 0; i < 2; i++)
		pthread_create(&threads[i], nullptr, filler, (void *)(84 + 20 * i));
	for (pthread_t thread : threads)
		pthread_join(thread, nullptr);
	setitimer(ITIMER_REAL, &never, nullptr);
}

// serves answers each line of its input after it has kept a thread busy for a while.
static volatile long rounds;
KEPT long doubled(long n) { return peer_twice(n); }
KEPT void *spin(void *) {
	for (long (*volatile f)(long) = doubled;; rounds = rounds + 1)
		if (peer_next(f(rounds)) != 2 * rounds + 1)
			abort();
}
KEPT void serves() {
	pthread_t thread;
	pthread_create(&thread, nullptr, spin, nullptr);
	for (char line[80]; fgets(line, sizeof line, stdin); fflush(stdout)) {
		for (long until = rounds + 1000; rounds < until;) {}
		printf("served %s", line);
	}
}

int main(int, char **argv) {
	switch (argv[1][0] << 8 | argv[1][1]) {
	case 'j' << 8 | 'u': jumps(); break;
	case 't' << 8 | 'h': throws(); break;
	case 'c' << 8 | 'a': cancels(); break;
	case 'f' << 8 | 'o': forks(argv[0]); break;
	case 'l' << 8 | 'o': looks(); break;
	case 's' << 8 | 'w': switches(); break;
	case 'f' << 8 | 'i': fills(); break;
	case 's' << 8 | 'e': serves(); break;
	default: return peer_twice(2) + 1;
	}
	return 0;
}
