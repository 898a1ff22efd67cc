// Callers with frames of known sizes.
#include <pthread.h>
#include <stdlib.h>

#define KEEP __attribute__((noipa))

volatile long sink;

KEEP long below_big(volatile char *p) { return *p; }
KEEP long big(void) { volatile char v[2000]; return below_big(v) + 1; }

KEEP long below_recursion(long n) { return sink = n; }
KEEP long recursive(long n) { return n ? recursive(n - 1) + recursive(n / 2) * sink : below_recursion(n) + 1; }

KEEP long in_callback(long n) { return sink = n; }
KEEP int compare(const void *a, const void *b) { return (int)in_callback(a == b) + 1; }

KEEP long in_thread(long n) { return sink = n; }
KEEP void *thread(void *arg) { return (char *)arg + in_thread(1); }

KEEP long in_table(long n) { return sink = n; }
long (*table[])(long) = {in_table};

int main(int argc, char **argv) {
	pthread_t t;
	pthread_create(&t, 0, thread, 0);
	qsort(argv, argc, sizeof *argv, compare);
	return (int)(big() + recursive(argc) + table[argc - 1](1));
}
