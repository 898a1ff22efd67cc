// Has the 5,000 functions f1000 to f5999, and calls each once. Each adds its number.
// Before that it forks as many children as its argument says, which wait for its end.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TEN(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7) m(p##8) m(p##9)
#define HUNDRED(m, p) \
	TEN(m, p##0) TEN(m, p##1) TEN(m, p##2) TEN(m, p##3) TEN(m, p##4) \
	TEN(m, p##5) TEN(m, p##6) TEN(m, p##7) TEN(m, p##8) TEN(m, p##9)
#define THOUSAND(m, p) \
	HUNDRED(m, p##0) HUNDRED(m, p##1) HUNDRED(m, p##2) HUNDRED(m, p##3) HUNDRED(m, p##4) \
	HUNDRED(m, p##5) HUNDRED(m, p##6) HUNDRED(m, p##7) HUNDRED(m, p##8) HUNDRED(m, p##9)
#define ALL(m) THOUSAND(m, 1) THOUSAND(m, 2) THOUSAND(m, 3) THOUSAND(m, 4) THOUSAND(m, 5)

#define DEFINE(number) int f##number(int n) { return n + number; }
#define CALL(number) f##number(1);

ALL(DEFINE)

int main(int argc, char **argv) {
	int alive[2];
	if (pipe(alive)) abort();
	for (int n = argc > 1 ? atoi(argv[1]) : 0; n > 0; n--)
		if (fork() == 0) close(alive[1]), _exit(read(alive[0], &n, 1));
	ALL(CALL)
	puts("ready");
	fflush(stdout);
	getchar();
}
