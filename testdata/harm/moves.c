// Does to its own code what its argument says, between two calls of twice. With a
// second argument it then waits for a line.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, CODE = PROT_READ | PROT_EXEC };

// It has a page to itself.
int twice(int n);
__asm__(".text\n.balign 4096\n.type twice,@function\ntwice: push %rbx; mov $2,%eax; imul %edi,%eax; pop %rbx; ret\n"
	".size twice,.-twice\n.balign 4096");

extern char __executable_start[], _init[], etext[];
static char pristine[PAGE];

static void *copy(const void *from, size_t size, void *to) {
	void *page = mmap(to, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (to ? MAP_FIXED : 0), -1, 0);
	mprotect(memcpy(page, from, size), size, CODE);
	return page;
}

static void move_over(const void *from, size_t size, void *to) { mremap(copy(from, size, 0), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to); }

int main(int argc, char **argv) {
	const char *how = argv[1];
	int (*call)(int) = twice;
	if (pread(open("/proc/self/exe", O_RDONLY), pristine, PAGE, (char *)twice - __executable_start) != PAGE) abort();
	setvbuf(stdout, 0, _IOLBF, 0);
	printf("%d\n", call(1));

	if (!strcmp(how, "discard")) madvise(twice, PAGE, MADV_DONTNEED);
	if (!strcmp(how, "reload")) copy(pristine, PAGE, twice);
	if (!strcmp(how, "reload-by-move")) move_over(pristine, PAGE, twice);
	if (!strcmp(how, "remap")) move_over(twice, PAGE, twice);
	if (!strcmp(how, "remap-all")) {
		char *start = (char *)((long)_init & -PAGE);
		move_over(start, (etext - start + PAGE - 1) & -PAGE, start);
	}
	if (!strcmp(how, "copy")) call = copy(twice, PAGE, 0);
	if (!strcmp(how, "copy-in-child") && fork() == 0) _exit(((int (*)(int))copy(twice, PAGE, 0))(0));
	if (!strcmp(how, "patch")) {
		mprotect(twice, PAGE, CODE | PROT_WRITE);
		((volatile char *)twice)[2] = 3;
		mprotect(twice, PAGE, CODE);
	}
	// None of these concerns the probes.
	if (!strcmp(how, "own-trap")) __asm__ volatile("int3");
	if (!strcmp(how, "elsewhere")) {
		call = copy(pristine, PAGE, 0);
		madvise(copy(pristine, PAGE, 0), PAGE, MADV_DONTNEED);
		madvise(twice, PAGE, MADV_WILLNEED);
	}

	wait(0);
	if (argc > 2) puts("ready"), getchar();
	printf("%d\n", call(2));
}
