// Two threads and a forked child that make some ten thousand calls of every usual kind, in a random order. Now
// and then they do something unusual: a longjmp, a callback, a long chain of tail calls, a deep recursion, a switch of stacks.
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static _Thread_local unsigned seed;
static _Thread_local jmp_buf back;
static char text[] = "some text";

static inline unsigned roll(unsigned sides) { return ((seed = seed * 1103515245 + 12345) >> 16) % sides; }

long any(int depth);

KEEP long leaf(long n) { return 3 * n + 1; }
KEEP long length(const char *s) { return strlen(s); }
KEEP long onward(long n) { return leaf(n + 1); }
KEEP long through(long (*f)(long), long n) { return f(n); }
KEEP long untraced(long n) { return n & 1 ? leaf(n) : n; }
KEEP long to_untraced(long n) { return untraced(n + roll(2)); }
KEEP long pong(long n);
KEEP long ping(long n) { return n ? pong(n - 1) : 7; }
KEEP long pong(long n) { return n ? ping(n - 1) : 8; }
KEEP int compare(const void *a, const void *b) { return leaf(*(int *)a) - leaf(*(int *)b); }
KEEP long deep(long n) { return n ? deep(n - 1) % 1000 + 1 : 0; }
KEEP void escape(void) { longjmp(back, 1); }

KEEP long sized(int depth) {
	volatile char *room = alloca(16 + roll(64));
	*room = any(depth);
	return *room;
}

KEEP long any(int depth) {
	long sum = 0;
	for (int n = depth < 6 ? roll(4) : 0; n > 0; n--) switch (roll(10)) {
		case 0: sum += leaf(depth); break;
		case 1: sum += length(text + roll(4)); break;
		case 2: sum += onward(sum); break;
		case 3: sum += through(roll(2) ? leaf : roll(2) ? onward : labs, sum); break;
		case 4: sum += to_untraced(depth); break;
		case 5: sum += ping(roll(40) ? roll(5) : 40); break;
		case 6: sum += sized(depth + 1); break;
		case 7:
			if (!roll(40)) qsort((int[]){3, 1, 2}, 3, sizeof(int), compare);
			if (!roll(60)) escape();
			if (!roll(100)) sum += deep(520);
			break;
		default: sum += any(depth + 1);
		}
	return sum & 0xffff;
}

KEEP void *work(void *start) {
	seed = (long)start;
	for (volatile int i = 0; i < 1500; i++)
		if (!setjmp(back)) any(0);
	return 0;
}

KEEP void fiber(void) { work((void *)4); }

int main(void) {
	static char stack[1 << 18];
	static ucontext_t here, there;
	pthread_t thread;
	pthread_create(&thread, 0, work, (void *)1);
	work((void *)2);
	pthread_join(thread, 0);
	if (!fork()) _exit(work((void *)3) != 0);
	wait(0);
	getcontext(&there);
	there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	there.uc_link = &here;
	makecontext(&there, fiber, 0);
	swapcontext(&here, &there);
	return 0;
}
