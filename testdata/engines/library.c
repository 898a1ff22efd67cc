// The shared library of app.c.
#define KEEP __attribute__((noinline))

static volatile int base;

KEEP static int t_inner(int n) { return base + n * n; }

__attribute__((constructor)) KEEP static void t_construct(void) { base = t_inner(2); }

KEEP int t_library(int n, int (*back)(int)) { return back(t_inner(n)) + 1; }
