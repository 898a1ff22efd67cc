// Sleeps and spins. Each call of a function named do_… prints what the kernel's own accounts say of it.
// The arguments are pairs of a step and a number, which is milliseconds unless the step says otherwise.
#include "await.h"
#include <sched.h>
#include <sys/resource.h>
#include <ucontext.h>

#define INLINE static inline __attribute__((always_inline))

INLINE long now(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec * 1000000000L + t.tv_nsec;
}

INLINE void nap(long us) { nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL); }

INLINE void spin(long ms) {
	for (long end = now(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 20000; i++) {}
}

struct account { long wall, cpu, slept; };

INLINE struct account account(void) {
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return (struct account){now(CLOCK_MONOTONIC), now(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw};
}

INLINE struct account since(struct account start) {
	struct account end = account();
	return (struct account){end.wall - start.wall, end.cpu - start.cpu, end.slept - start.slept};
}

static __thread struct account last; // of the call that has just returned

INLINE void tell(const char *name) { dprintf(1, "%s wall %ld cpu %ld slept %ld\n", name, last.wall, last.cpu, last.slept); }

#define MEASURED(name, body)                \
	TRACED void name(long ms) {             \
		struct account start = account();   \
		body;                               \
		last = since(start);                \
	}

MEASURED(do_sleep, nap(ms * 1000))
MEASURED(do_spin, spin(ms))
MEASURED(do_both, (spin(ms), nap(ms * 1000)))
MEASURED(do_crowded, spin(ms))
MEASURED(do_in_thread, (nap(ms * 500), spin(ms), nap(ms * 500)))
MEASURED(do_in_child, (nap(ms * 1000), spin(ms)))

TRACED void outer(long ms) {
	do_both(ms);
	tell("do_both");
	nap(ms * 1000);
}

static _Atomic int rivals_running, crowd_ends;

static void *rival(void *unused) {
	for (rivals_running++; !crowd_ends;) {}
	return unused;
}

// Shares one CPU with two threads that never sleep.
static void crowd(long ms) {
	cpu_set_t all, one;
	pthread_t rivals[2];
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	EXPECT(sched_getaffinity(0, sizeof all, &all) == 0 && sched_setaffinity(0, sizeof one, &one) == 0);
	for (int i = 0; i < 2; i++) EXPECT(pthread_create(&rivals[i], NULL, rival, NULL) == 0);
	while (rivals_running < 2) {}
	do_crowded(ms);
	tell("do_crowded");
	crowd_ends = 1;
	for (int i = 0; i < 2; i++) pthread_join(rivals[i], NULL);
	EXPECT(sched_setaffinity(0, sizeof all, &all) == 0);
}

static void *in_thread(void *ms) {
	do_in_thread((long)ms);
	tell("do_in_thread");
	return NULL;
}

static ucontext_t home, fiber;
static long fiber_ms;

TRACED void yields(void) { EXPECT(swapcontext(&fiber, &home) == 0); }

static void on_fiber(void) {
	do_sleep(fiber_ms);
	tell("do_sleep");
	yields();
}

// The thread spins while a call on the fiber is suspended.
static void fibers(long ms) {
	static char stack[1 << 18];
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, fiber.uc_link = &home, fiber_ms = ms;
	makecontext(&fiber, on_fiber, 0);
	EXPECT(swapcontext(&home, &fiber) == 0);
	do_spin(ms);
	tell("do_spin");
	EXPECT(swapcontext(&home, &fiber) == 0);
}

TRACED long tiny(long n) { return n + 1; }

MEASURED(do_calls, for (long n = 0; n < ms;) n = tiny(n))

// Each call sleeps for at least 200 µs.
TRACED void doze(void) {
	for (struct account start = account(); since(start).slept == 0;) nap(200);
	__asm__ volatile("");
}

int main(int argc, char **argv) {
	await_recorder();
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *step = argv[i];
		long n = atol(argv[i + 1]);
		pthread_t thread;
		if (!strcmp(step, "sleep")) do_sleep(n), tell("do_sleep");
		else if (!strcmp(step, "spin")) do_spin(n), tell("do_spin");
		else if (!strcmp(step, "outer")) outer(n);
		else if (!strcmp(step, "crowd")) crowd(n);
		else if (!strcmp(step, "fibers")) fibers(n);
		else if (!strcmp(step, "calls")) do_calls(n), tell("do_calls"); // n calls
		else if (!strcmp(step, "doze")) while (n--) doze();             // n calls
		else if (!strcmp(step, "unheard")) {                            // the same, while the recorder is stopped
			for (stop_recorder(); n--;) doze();
			resume_recorder();
		} else if (!strcmp(step, "thread")) EXPECT(pthread_create(&thread, NULL, in_thread, (void *)n) == 0 && pthread_join(thread, NULL) == 0);
		else if (!strcmp(step, "exec")) argv[i + 1] = argv[0], execv(argv[0], argv + i + 1), EXPECT(0);
		else if (!strcmp(step, "child")) {
			pid_t child = fork();
			if (child == 0) do_in_child(n), tell("do_in_child"), _exit(0);
			reap(child);
		} else EXPECT(0);
	}
}
