// The program of the kept recordings of version 2: a thread, a fork, a longjmp,
// a callback, floating-point values, and a library that is loaded late.
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static jmp_buf back;

KEEP double scale(double x, float by) { return x * by; }

KEEP int compare(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }

KEEP void give_up(const char *why) { longjmp(back, *why); }

KEEP void *work(void *arg) {
	char text[] = "cab";
	qsort(text, 3, 1, compare);
	scale(1.5, text[0]);
	return arg;
}

KEEP int load(const char *name) { return dlopen(name, RTLD_NOW) != NULL; }

int main(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	work(NULL);
	pthread_join(thread, NULL);
	if (!setjmp(back)) give_up("enough");
	if (fork() == 0) return scale(2, 0.25) > 1;
	wait(NULL);
	return !load("libm.so.6");
}
