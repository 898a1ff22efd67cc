// What the programs in this folder share. Their standard output is always the same. What varies goes to
// the standard error, such as the lines "made N calls of F", which a recording must agree with.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __cplusplus
#define TRACED extern "C" __attribute__((noipa))
#else
#define TRACED __attribute__((noipa))
#endif

#define ADD(variable, n) __atomic_add_fetch(&(variable), n, __ATOMIC_SEQ_CST)
#define GET(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define SET(variable, n) __atomic_store_n(&(variable), n, __ATOMIC_SEQ_CST)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static inline void fail(const char *file, int line, const char *condition) {
	dprintf(2, "FAILED: %s:%d: %s (errno %d)\n", file, line, condition, errno);
	_exit(99);
}

// Returns zeroed memory that forked children share.
static inline void *shared_page(void) {
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EXPECT(page != MAP_FAILED);
	return page;
}

// With AWAIT_RECORDER set, the program waits here for the end of its input, so that a recorder can attach first.
static inline void await_recorder(void) {
	char byte;
	if (!getenv("AWAIT_RECORDER")) return;
	unsetenv("AWAIT_RECORDER");
	dprintf(2, "waiting\n");
	EXPECT(read(0, &byte, 1) == 0);
}

static inline pthread_t start(void *(*run)(void *), void *argument) {
	pthread_t thread;
	EXPECT(pthread_create(&thread, NULL, run, argument) == 0);
	return thread;
}

static inline void reap(pid_t child) {
	int status;
	EXPECT(child > 0 && waitpid(child, &status, __WALL) == child && status == 0);
}

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
	struct sigaction action;
	memset(&action, 0, sizeof action);
	action.sa_sigaction = handler;
	action.sa_flags = flags | SA_SIGINFO | SA_RESTART;
	EXPECT(sigaction(signal, &action, NULL) == 0);
}

static inline void mask(int how, int signal) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signal);
	pthread_sigmask(how, &set, NULL);
}

// Both times are in microseconds, and under a second.
static inline void set_alarm(long first, long period) {
	struct itimerval timer = {{0, period}, {0, first}};
	EXPECT(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}
