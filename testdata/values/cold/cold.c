// Passes strings in pages that the process has not touched, which the kernel must bring in.
#include <sys/mman.h>

static const char texts[3][4096] __attribute__((aligned(4096))) = {"first", "second"};

__attribute__((noipa)) void t_cold(const char *text) { __asm__ volatile("" : : "r"(text)); }

int main(void) {
	for (int i = 0; i < 2; i++) {
		if (madvise((void *)texts, sizeof texts, MADV_DONTNEED)) return 1;
		t_cold(texts[i]);
	}
	//= t_cold text="first"
	//= t_cold text="second"
}
