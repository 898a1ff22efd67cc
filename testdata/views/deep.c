// A recursion as deep as the argument says.
#include <stdlib.h>

int down(int n) { return n > 1 ? down(n - 1) + 1 : 1; }

int main(int argc, char **argv) { return down(atoi(argv[1])) < 1; }
