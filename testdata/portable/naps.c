// Calls nap COUNT times, for MICROSECONDS each. -DSHIFT moves the functions and their lines.
#include <stdlib.h>
#include <unistd.h>

#ifdef SHIFT
int filler(int n) { return n * n * n; }
#line 100
#endif

void nap(int us) { usleep(us); }

int main(int argc, char **argv) {
	for (int i = atoi(argv[1]); i > 0; i--) nap(atoi(argv[2]));
	return 0;
}
