// Each "//=" line is an event that the patch engine's listing must show, in order.
#include <complex.h>
#include <math.h>

#define TRACED __attribute__((noinline))

typedef float four __attribute__((vector_size(16)));
struct point { float x, y, z; };
struct mixed { double weight; int id; };
struct shared { float f; int n; };
struct large { double a, b, c; };

volatile double sink, one = 1;
volatile long double wide_sink;
volatile int whole = 1;

TRACED double t_same(double x) { return sink = x; }
TRACED float t_scale(int n, float by, double plus) { return n * by + plus; }
TRACED double t_ten(double a, double b, double c, double d, double e, double f, double g, double h, float i, double j) {
	return a + b + c + d + e + f + g + h + i + j;
}
TRACED struct point t_point(struct point p) { return (struct point){p.z, p.y, p.x}; }
TRACED struct mixed t_mixed(struct mixed m, struct shared s) { return (struct mixed){m.weight + s.f, m.id + s.n}; }
TRACED struct large t_large(struct large l, double x) { return (struct large){l.c, l.b, l.a + x}; }
TRACED double complex t_complex(float complex a, double complex b) { return a + b; }
TRACED long double t_long(long double x, double y) { return wide_sink = x + y; }
TRACED four t_vector(four v, float by) { return v * by; }
TRACED void t_variadic(double first, ...) { sink = first; }

int main(void) {
	t_same(one / 10);
	//= t_same x=0.1
	//= t_same__return ret=0.1
	t_same(-0.0 * one);
	//= t_same x=-0
	//= t_same__return ret=-0
	t_same(NAN * one);
	//= t_same x=NaN
	//= t_same__return ret=NaN
	t_same(-INFINITY * one);
	//= t_same x=-Inf
	//= t_same__return ret=-Inf
	sink = t_scale(2 * whole, one / 10, 1e30 * one);
	//= t_scale n=2 by=0.1 plus=1e+30
	//= t_scale__return ret=1e+30
	sink = t_ten(one, 2 * one, 3 * one, 4 * one, 5 * one, 6 * one, 7 * one, 8 * one, 9 * one, 10 * one);
	//= t_ten a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 i=9 j=10
	//= t_ten__return ret=55
	sink = t_point((struct point){one, 2.5 * one, -3 * one}).x;
	//= t_point p={x=1, y=2.5, z=-3}
	//= t_point__return ret={x=-3, y=2.5, z=1}
	sink = t_mixed((struct mixed){one / 2, 7 * whole}, (struct shared){one / 4, whole}).weight;
	//= t_mixed m={weight=0.5, id=7} s={f=0.25, n=1}
	//= t_mixed__return ret={weight=0.75, id=8}
	sink = t_large((struct large){one, 2 * one, 3 * one}, one / 2).c;
	//= t_large l={a=1, b=2, c=3} x=0.5
	//= t_large__return ret={a=3, b=2, c=1.5}
	sink = cimag(t_complex(one + 2 * one * I, 3 * one - 5 * one * I));
	//= t_complex a={re=1, im=2} b={re=3, im=-5}
	//= t_complex__return ret={re=4, im=-3}
	t_long(one / 3.0L, 2 * one);
	//= t_long x=0.33333333333333333334 y=2
	//= t_long__return ret=?
	sink = t_vector((four){one, 2 * one, 3 * one, 4 * one}, one / 2)[3];
	//= t_vector v=[1, 2, 3, 4] by=0.5
	//= t_vector__return ret=[0.5, 1, 1.5, 2]
	t_variadic(one / 8, one, whole);
	//= t_variadic first=0.125
}
