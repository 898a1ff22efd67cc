// crashing die|jump|resume: length faults on its first read, which is before
// its first branch. Then the program dies, jumps out of the handler, or mends
// the page and goes on.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define KEEP __attribute__((noipa))

// Enough functions that the tracer prefers cheap sites.
#define FOUR(f) KEEP int f##0(int n) { return n; } KEEP int f##1(int n) { return n + 1; } \
	KEEP int f##2(int n) { return n + 2; } KEEP int f##3(int n) { return n + 3; }
FOUR(a) FOUR(b) FOUR(c) FOUR(d)

struct list {
	long size;
};

static struct list *locked;
static sigjmp_buf out;

KEEP long clamp(long n) { return n & 0xff; }

KEEP long length(const struct list *list, long least, int tag) {
	if (list->size < least) return clamp(least + tag) + 1;
	return list->size;
}

KEEP long measure(const struct list *list, int tag) { return length(list, 7, tag) + 1; }

static void jump(int number) { siglongjmp(out, number); }
static void resume(int number) { mprotect(locked, number, PROT_READ); }

int main(int argc, char **argv) {
	setbuf(stdout, NULL);
	locked = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (argc > 1 && strcmp(argv[1], "jump") == 0) signal(SIGSEGV, jump);
	if (argc > 1 && strcmp(argv[1], "resume") == 0) signal(SIGSEGV, resume);
	struct list fine = {9};
	printf("%ld\n", measure(&fine, 1));
	if (!sigsetjmp(out, 1)) printf("%ld\n", measure(locked, 2));
	printf("%ld\n", measure(&fine, 3));
}
