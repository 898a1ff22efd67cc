// tiny CALLS [floor]: calls a tiny function, and prints how long that took.
// With floor, it reads the time stamp counter before and after each call, as a tracer must.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <x86intrin.h>

static volatile long sink;

__attribute__((noipa)) long tiny(long a, int b, unsigned c, long d) { return (a + b + c) ^ d; }

int main(int argc, char **argv) {
	long calls = atol(argv[1]);
	struct timespec began, ended;
	clock_gettime(CLOCK_MONOTONIC, &began);
	if (argc > 2)
		for (long i = 0; i < calls; i++) {
			sink = __rdtsc();
			sink = tiny(i, 1, 2, 3);
			sink = __rdtsc();
		}
	else
		for (long i = 0; i < calls; i++) sink = tiny(i, 1, 2, 3);
	clock_gettime(CLOCK_MONOTONIC, &ended);
	printf("elapsed %ld\n", (ended.tv_sec - began.tv_sec) * 1000000000 + ended.tv_nsec - began.tv_nsec);
	return 0;
}
