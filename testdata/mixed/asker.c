// Makes calls that each tell the kernel their own number, and prints how many it has made.
// It does what its arguments say: each is a word and a number, or "load" and this file as a library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static long serial;

static long next(void) { return __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED); }

KEEP long ask(long n, const char *text) {
	lseek(-1, n, SEEK_SET);
	return n;
}

KEEP long work(long n) { return n; }

KEEP void nap(long ms) {
	usleep(1000 * ms);
	asm volatile("");
}

// The tests name two of these lines by their numbers. No jump fits in the one byte between the system calls.
// sched_yield returns 0, so the second is read(-1).
KEEP long cramped(long fd, long n, double half) {
	long number = SYS_sched_yield;
	asm volatile("syscall" : "+a"(number) : "D"(fd) : "rcx", "r11");
	asm volatile("nop" : "+a"(number) : "S"(n), "x"(half));
	asm volatile("syscall" : "+a"(number) : "D"(fd) : "rcx", "r11");
	return n;
}

KEEP void squeeze(long count) {
	for (long i = 1; i <= count; i++)
		cramped(-1, i, i / 2.0);
}

#ifndef LIBRARY
KEEP void *asks(void *count) {
	char *text = strdup("behind a pointer");
	for (long i = 0; i < (long)count; i++)
		ask(next(), text);
	free(text);
	return NULL;
}

int main(int argc, char **argv) {
	for (char **word = argv + 1; word[0] && word[1]; word += 2) {
		long n = atol(word[1]);
		if (!strcmp(*word, "ask")) {
			asks((void *)n);
		} else if (!strcmp(*word, "threads")) {
			pthread_t t[2];
			for (int i = 0; i < 2; i++) pthread_create(&t[i], NULL, asks, (void *)n);
			for (int i = 0; i < 2; i++) pthread_join(t[i], NULL);
		} else if (!strcmp(*word, "fork")) {
			if (fork() == 0) {
				asks((void *)n);
				_exit(0);
			}
			wait(NULL);
			serial += n;
		} else if (!strcmp(*word, "work")) {
			while (n--) work(n);
		} else if (!strcmp(*word, "nap")) {
			nap(n);
		} else if (!strcmp(*word, "squeeze")) {
			squeeze(n);
		} else if (!strcmp(*word, "load")) {
			((void (*)(long))dlsym(dlopen(word[1], RTLD_NOW | RTLD_DEEPBIND), "squeeze"))(3);
		}
	}
	printf("asked %ld\n", serial);
	return 0;
}
#endif
