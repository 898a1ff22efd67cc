// Has stacks through libc, through inlined functions and, with an argument, through the vDSO.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noipa))

KEEP int weigh(int n) { return n % 7; }

static inline __attribute__((always_inline)) int difference(int a, int b) { return weigh(a) - weigh(b); }

KEEP int compare(const void *a, const void *b) { return difference(*(const int *)a, *(const int *)b); }

// Nothing calls this, and no stack has puts: only their addresses name them.
KEEP int never(const char *text) { return *text; }

KEEP int offer(int (*callback)(const char *)) { return callback != NULL; }

KEEP int ask_time(struct timespec *into) { return clock_gettime(CLOCK_MONOTONIC_COARSE, into) + 1; }

int main(int argc, char **argv) {
	int numbers[] = {12, 5, 30, 8};
	qsort(numbers, 4, sizeof *numbers, compare);
	printf("%d %d\n", numbers[0], offer(never) + offer(puts));
	fflush(stdout);
	if (argc > 1) ask_time((struct timespec *)8); // crashes in the vDSO
	return 0;
}
