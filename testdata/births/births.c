// At the first line of input, a new thread starts to make threads without pause. At the
// second line each thread takes a page fault, and the program prints how many there are.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { MOST = 100 };
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static volatile int stop;
static int born;

static void *fault(void *unused) {
	pthread_mutex_lock(&gate);
	pthread_mutex_unlock(&gate);
	*(volatile char *)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
	return unused;
}

static void *breed(void *unused) {
	pthread_t t[MOST];
	puts("breeding");
	for (; !stop && born < MOST; born++)
		if (pthread_create(&t[born], NULL, fault, NULL)) abort();
	for (int i = 0; i < born; i++) pthread_join(t[i], NULL);
	return fault(unused);
}

int main(void) {
	setvbuf(stdout, NULL, _IOLBF, 0);
	pthread_t breeder;
	getchar();
	pthread_mutex_lock(&gate);
	if (pthread_create(&breeder, NULL, breed, NULL)) abort();
	getchar();
	stop = 1;
	pthread_mutex_unlock(&gate);
	pthread_join(breeder, NULL);
	fault(NULL);
	printf("%d\n", born + 2);
	return 0;
}
