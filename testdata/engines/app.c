// Makes the same calls with the same values in every run, by as many ways of entering and leaving as there are.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

enum shade { DARK, LIGHT };
struct pair { long first, second; };
struct record { const char *name; int counts[3]; enum shade shade; };

int t_library(int n, int (*back)(int));

static volatile int sink, three = 3;
static jmp_buf landing;

KEEP void t_nothing(void) { __asm__ volatile(""); }
KEEP int t_double(int n) { return 2 * n; }
KEEP int t_negate(int n) { return -n; }
KEEP int t_tail(int n) { return t_double(n + 1); }
KEEP int t_maybe_tail(int n) { return n > 2 ? t_negate(n) : n; }
KEEP int t_through(int (*f)(int), int n) { return f(n); }
KEEP long t_fib(int n) { return n < 2 ? n : t_fib(n - 1) + t_fib(n - 2); }
KEEP size_t t_length(const char *text) { return text ? strlen(text) : 0; }
KEEP struct pair t_swap(struct pair p) { return (struct pair){p.second, p.first}; }
KEEP long t_eight(long a, long b, long c, long d, long e, long f, long g, long h) { return a + b + c + d + e + f + g * h; }

KEEP struct record t_relabel(struct record r, const char *name) {
	r.name = name;
	r.shade = !r.shade;
	return r;
}

KEEP int t_switch(int n) {
	switch (n) {
	case 0: return t_double(7) + 1;
	case 1: return sink = 11;
	case 2: return t_negate(sink);
	case 3: sink = 5; // fall through
	case 4: return sink * 3;
	case 5: t_nothing(); return 9;
	}
	return -1;
}

KEEP int t_sum(int count, ...) {
	va_list more;
	int sum = 0;
	va_start(more, count);
	while (count--) sum += va_arg(more, int);
	va_end(more);
	return sum;
}

KEEP int t_grows(int n) {
	volatile char room[n * 100];
	room[0] = n;
	return t_double(room[0]) + room[0];
}

KEEP int t_compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

KEEP void t_fall(int levels) {
	if (levels == 0) longjmp(landing, 1);
	if (levels > 0) t_fall(levels - 1);
	sink = levels;
}

KEEP int t_catch(void) {
	if (setjmp(landing)) return t_negate(three);
	t_fall(three);
	return 0;
}

KEEP void t_handler(int number) { sink = t_double(number); }

KEEP void *t_thread(void *n) {
	t_library((long)n, t_tail);
	return t_fib((long)n) > 0 ? NULL : n;
}

KEEP int t_child(char *self) {
	int status;
	if (fork() == 0) {
		sink = t_tail(three);
		if (!self) return -1; // from a call that its parent made
		execl(self, self, "again", NULL);
		_exit(99);
	}
	wait(&status);
	return WEXITSTATUS(status);
}

int main(int argc, char **argv) {
	if (argc > 1) return t_library(three, t_negate) & 63;
	long total = 0;
	for (int n = 0; n < 2 * three + 1; n++) total += t_switch(n) + t_maybe_tail(n) + t_through(n % 2 ? t_tail : t_negate, n);
	total += t_fib(three + 2) + t_sum(three, 1, 2, 3) + t_grows(three) + t_catch();
	total += t_length(argc ? "some text" : "") + t_length(argv[argc]) + t_swap((struct pair){three, -three}).first;
	total += t_eight(three, 2, 3, 4, 5, 6, 7, three);
	total += t_relabel((struct record){"old", {1, 2, three}, DARK}, "new").counts[2];

	int numbers[] = {5, three, 9, 1};
	qsort(numbers, 4, sizeof *numbers, t_compare);
	signal(SIGUSR1, t_handler);
	raise(SIGUSR1);

	pthread_t threads[3];
	for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, t_thread, (void *)(i + 2));
	for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);

	int status = t_child(NULL);
	if (status < 0) _exit(7);
	printf("%ld %d %d\n", total + numbers[0], status, t_child(argv[0]));
	return 0;
}
