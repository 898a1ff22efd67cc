// Functions whose floating-point values are not where the ABI has them.
#define KEPT __attribute__((noinline))

struct single { double d; };
volatile double sink;
double total;

KEPT static double drops(double unused, double kept) { return sink = kept * __LINE__; }
KEPT static double promoted(const double *p, double x) { return *p / x; }
KEPT static double spares(double x) { sink = x; return total; }
KEPT void ignores(double unused, double kept) { sink = kept; sink = 0 * total; }
KEPT void zeroes(double unused, int n) { sink = n; }
KEPT void old(f, d) float f; double d; { sink = f; sink = d; }
KEPT __attribute__((ms_abi)) void windows(int n, double x) { sink = n; sink = x; }
KEPT __attribute__((ms_abi)) struct single windows_result(void) { return (struct single){total}; }

int main(void) {
	double x = sink;
	sink = drops(sink, sink) + 1;
	sink = promoted(&x, sink) + 1;
	spares(sink);
	ignores(sink, sink);
	zeroes(sink, sink);
	sink = 0;
}
