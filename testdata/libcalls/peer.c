// A library for the programs beside it. Its own calls into the C library are not theirs.
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

long peer_length(const char *text) { return strlen(text) + 0 * getpid(); }
long peer_next(long n) { return n + 1; }
long peer_twice(long n) { return 2 * n; }
long peer_pointed(long n) { return -n; }
void peer_nap(long us) { usleep(us); }

static long chosen(long n) { return n + 100; }
static void *choose(void) { return chosen; }
long peer_ifunc(long) __attribute__((ifunc("choose")));

// Ten pairs overflow both kinds of registers.
long peer_sum(int pairs, ...) {
	va_list args;
	double sum = 0;
	va_start(args, pairs);
	while (pairs--) {
		sum += va_arg(args, long);
		sum += va_arg(args, double);
	}
	va_end(args);
	return sum;
}

long peer_each(long (*f)(long), long n) {
	volatile long sum = 0;
	for (long i = 0; i < n; i++)
		sum += f(i);
	return sum;
}

int peer_is_pointed(long (*f)(long)) { return f == peer_pointed; }
long peer_call_pointed(long n) { long (*volatile f)(long) = peer_pointed; return f(n) + 0 * getpid(); }

// peer_fill writes to its buffer after its callback has run. It fails with the error n if that is odd.
int peer_fill(int *out, int n, void (*during)(int)) {
	if (during)
		during(n);
	*out = 1000 + n;
	errno = n;
	return -(n % 2);
}
