/* Has a function of its own with a name of the C library, and calls some for which no prototype is shipped. */
long a64l(const char *), ffs(int), ffsl(long), l64a(long), puts(const char *);

long read(double x) { return x; }

int main(void) {
	read(3);
	a64l("1");
	ffs(4);
	l64a(1);
	ffsl(4);
	puts("done");
}
