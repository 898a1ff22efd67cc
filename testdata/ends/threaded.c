// An interpreter whose operations jump to each other. It runs 600 of them.
#include "clock.h"

typedef int operation(const char *code, int sum);
operation t_stop, t_add, t_flip, t_rest;
static operation *const operations[] = {t_stop, t_add, t_flip, t_rest};

#define NEXT(sum) operations[(int)*code](code + 1, sum)

WHOLE int t_stop(const char *code, int sum) { return sum; }
WHOLE int t_add(const char *code, int sum) { return NEXT(sum + 3); }
WHOLE int t_flip(const char *code, int sum) { return NEXT(sum ^ 1); }
WHOLE int t_rest(const char *code, int sum) { nap(5); return NEXT(sum); }

int main(void) {
	static char program[600];
	for (int i = 0; i < 599; i++)
		program[i] = i % 200 == 150 ? 3 : 1 + i % 2;
	const char *volatile code = program;
	TIME("t_add", NEXT(0));
}
