#include <stdlib.h>
#include <string.h>
#define KEPT __attribute__((noipa))

volatile int sink;
void *volatile kept;

KEPT void visit(char *p) { sink += *p; }
void (*volatile visitor)(char *) = visit;

// Its frame is larger than a sample's copy of the stack.
KEPT void wide(void) {
	char buffer[40000] = {2};
	visitor(buffer);
	sink++;
}

// The C library calls it too, from strdup.
void *__libc_malloc(size_t);
KEPT void *malloc(size_t size) { return __libc_malloc(size); }

int main(int argc, char **argv) {
	visitor(argv[0]);
	wide();
	wide();
	kept = malloc(1);
	kept = strdup(argv[0]);
	return 0;
}
