// Makes as many calls into the C library as its argument says.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
	long sum = 0;
	for (long calls = atol(argv[1]); calls > 0; calls -= 4) {
		char *copy = malloc(16);
		sum += labs(calls) + strlen(argv[1]);
		free(copy);
	}
	printf("%ld\n", sum);
}
