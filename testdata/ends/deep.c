// Recursion in which each return is that of the longest call so far.
#include "clock.h"

WHOLE int t_descend(int n) { return n ? t_descend(n - 1) + 1 : 0; }

int main(void) { return t_descend(10000) != 10000; }
