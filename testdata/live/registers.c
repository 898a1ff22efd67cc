// Each caller here relies on more than the calling convention promises. Build it with gcc -O2.
#include "live.h"

enum { ROUNDS = 1000 };

// With -fipa-ra, the caller keeps its values in every register that this function leaves alone.
__attribute__((noinline, noclone)) static long frugal(long n) { return 5 * n + 3; }

TRACED long keeps_registers(long a, long b, long c, long d, long e, double x) {
	long f = a ^ b, g = c ^ d;
	for (int i = 0; i < ROUNDS; i++) {
		a += frugal(b) % 1009, b += c % 7, c += d % 11, d += e % 13, e += f % 17, f += g % 19, g += a % 23;
		x += 0.5;
	}
	return a + b + c + d + e + f + g + (long)x;
}

// A nested function finds its parent's variables through r10.
TRACED long has_static_chain(long base) {
	auto TRACED long nested(long n) __asm__("nested");
	long nested(long n) { return base++ + n; }
	long sum = 0;
	for (int i = 0; i < ROUNDS; i++) sum += nested(i);
	return sum;
}

typedef double pair __attribute__((vector_size(16)));

TRACED pair vectors(pair a, pair b, pair c, pair d, pair e, pair f, pair g, pair h) { return a + b * c - d + e * f - g + h; }

TRACED long elsewhere(long n) { return 7 * n + 1; }

static long call_on_stack(char *top, long n) {
	long result;
	__asm__ volatile("mov %%rsp, %%rbx; mov %2, %%rsp; call elsewhere; mov %%rbx, %%rsp"
	                 : "=a"(result), "+D"(n)
	                 : "r"(top)
	                 : "rbx", "memory", "cc");
	return result;
}

int main(void) {
	await_recorder();
	// The first traced call is on a stack of 1 KiB, with no memory below it, at each alignment.
	char *pages = mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT(mprotect(pages, 4096, PROT_NONE) == 0);
	for (int i = 0; i < ROUNDS; i++) EXPECT(call_on_stack(pages + 4096 + 1024 + i % 16, i) == 7 * i + 1);

	pair p = {1, 2};
	for (int i = 0; i < ROUNDS; i++) p = vectors(p, p / 64, p / (p + 1), p / 2, p / 3, 1 / p, p / 5, p / 7);
	printf("%ld %ld %a %a\n", keeps_registers(1, 2, 3, 4, 5, 6), has_static_chain(9), p[0], p[1]);
	for (const char **f = (const char *[]){"frugal", "nested", "vectors", "elsewhere", NULL}; *f; f++)
		dprintf(2, "made %d calls of %s\n", ROUNDS, *f);
}
