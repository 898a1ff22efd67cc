// The program of the manual's examples. It serves as many requests as its argument says, in two
// threads, and prints the requests and the bytes of each verb.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const verbs[] = {"DELETE", "GET", "PUT"};
static _Atomic long requests[3], bytes[3];

int lookup(long key) { return key % 10 == 9 ? -1 : 0; }

int handle(const char *verb, size_t size) { return verb[0] == 'G' ? lookup(size) : 0; }

void *serve(void *count) {
	for (long i = 0; i < (long)count / 2; i++) {
		int verb = i % 7 == 0 ? 0 : i % 3 == 0 ? 2 : 1;
		size_t size = i * 37 % 1000;
		requests[verb]++;
		bytes[verb] += size;
		handle(verbs[verb], size);
	}
	return NULL;
}

int main(int argc, char **argv) {
	void *count = (void *)atol(argv[1]);
	pthread_t other;
	pthread_create(&other, NULL, serve, count);
	serve(count);
	pthread_join(other, NULL);
	lookup(9);
	for (int i = 0; i < 3; i++) printf("%s %ld %ld\n", verbs[i], requests[i], bytes[i]);
	return 0;
}
