// A program that includes this times its own calls, for a trace to be held against. It prints:
//
//	NAME LEAST MOST RESULT    for a call that lasted at least LEAST and at most MOST ns
//
// The caller reads the clock before and after the call, which gives MOST. LEAST is the time that nap
// took meanwhile. RESULT is "unwound" if the call did not return.
#include <stdio.h>
#include <time.h>

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif

static long napped;

WHOLE static long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

WHOLE static void nap(int ms) {
	long start = now();
	struct timespec t = {0, ms * 1000000L};
	nanosleep(&t, 0);
	napped += now() - start;
}

static long began, napped_before;

WHOLE static void begin(void) { napped_before = napped; began = now(); }

// names are those of the calls that began and ended together, with commas between.
WHOLE static void returned(const char *names, long result) {
	printf("%s %ld %ld %ld\n", names, napped - napped_before, now() - began, result);
}

WHOLE static void unwound(const char *names) { printf("%s %ld %ld unwound\n", names, napped - napped_before, now() - began); }

// Untraced time follows each call, so that an end which is noticed late cannot pass.
#define TIME(names, call) do { begin(); long result_ = call; returned(names, result_); nap(2); } while (0)
