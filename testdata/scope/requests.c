// Serves the same requests in each run, in two threads and a child. They recurse, fail, jump and make tail calls.
// Request 13 sleeps for argv[1] ms. With a second argument, the program crashes at its end.
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static __thread jmp_buf on_error;
static int slow_ms;

KEEP int hash(int n) {
	for (volatile int i = 0; i < n % 7 * 300; i++) {}
	return n * 31 % 17;
}

KEEP int check(int n) {
	if (n % 11 == 10) longjmp(on_error, 1);
	return hash(n + 1);
}

KEEP int eval(int n, int (*leaf)(int)) {
	if (n % 5 == 0) return leaf(n);
	DTRACE_PROBE1(app, step, n);
	int left = eval(n - 1, leaf);
	return (left + eval(n - n % 5, hash)) % 5 - 2;
}

KEEP int wait_for_disk(int ms) { return usleep(ms * 1000) + ms; }

KEEP int handle(const char *verb, int id) {
	if (setjmp(on_error)) return -1;
	if (id == 13) wait_for_disk(slow_ms);
	return eval(id, check) + check(id) > 5 ? 200 : 404;
}

KEEP void *serve(void *first) {
	long sum = 0;
	for (int id = (long)first; id < (long)first + 30; id++) sum += handle(id % 3 ? "GET" : "PUT", id);
	return (void *)sum;
}

KEEP int spawn(void) {
	if (fork() == 0) return handle("CHILD", 104) * 0 + 1;
	wait(NULL);
	return 0;
}

KEEP void boom(volatile int *at) { *at = 1; }

int main(int argc, char **argv) {
	slow_ms = atoi(argv[1]);
	if (spawn()) return 0;
	pthread_t other;
	void *theirs;
	pthread_create(&other, NULL, serve, (void *)50);
	long ours = (long)serve(0);
	pthread_join(other, &theirs);
	printf("%ld %ld\n", ours, (long)theirs);
	fflush(stdout);
	if (argc > 2) boom(NULL);
}
