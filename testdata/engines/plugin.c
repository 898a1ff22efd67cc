// A library that is loaded late. FACTOR tells its builds apart.
__attribute__((noipa)) static long NAME(long n) { return FACTOR * n; }

long plugged(long n) { return NAME(n) + 1; }
