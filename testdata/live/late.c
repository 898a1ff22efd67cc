// A library that calls its function NAME from its constructor, its entry point and its destructor.
// PADDING moves the code, so that one build's patches would not fit another that takes its address.
#include "live.h"

#define TEXT(x) #x
#define QUOTED(x) TEXT(x)

__asm__(".text; .skip " QUOTED(PADDING) ", 0xcc");

TRACED static long NAME(long n) { return PADDING * n + 1; }

static long calls(long n) {
	long sum = 0;
	for (long i = 0; i < n; i++) sum += NAME(i);
	dprintf(2, "made %ld calls of " QUOTED(NAME) "\n", n);
	return sum;
}

static long prepared;

__attribute__((constructor)) static void construct(void) { prepared = calls(3); }
__attribute__((destructor)) static void destruct(void) { EXPECT(calls(3) == prepared); }

long enter(long n) { return prepared + calls(n); }
