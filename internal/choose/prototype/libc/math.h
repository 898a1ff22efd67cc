/* Arithmetic and random numbers. */

#define IN_THREE_SIZES(shape, name) shape(double, name); shape(float, name##f); shape(long double, name##l)
#define OF_X(type, name) type name(type x)
#define OF_X_Y(type, name) type name(type x, type y)
#define OF_Y_X(type, name) type name(type y, type x)
#define SCALES(type, name) type name(type x, int exponent)
#define ROUNDS(type, name) long name(type x); long long l##name(type x)
#define FREXP(type, name) type name(type x, [[out]] int *exponent)
#define MODF(type, name) type name(type x, [[out]] type *whole)
#define SINCOS(type, name) void name(type x, [[out]] type *sin, [[out]] type *cos)
#define FMA(type, name) type name(type x, type y, type z)
#define ONE(name) IN_THREE_SIZES(OF_X, name)
#define TWO(name) IN_THREE_SIZES(OF_X_Y, name)

ONE(sin); ONE(cos); ONE(tan); ONE(asin); ONE(acos); ONE(atan); ONE(sinh); ONE(cosh); ONE(tanh); ONE(asinh); ONE(acosh); ONE(atanh);
ONE(exp); ONE(exp2); ONE(exp10); ONE(expm1); ONE(log); ONE(log2); ONE(log10); ONE(log1p); ONE(logb); ONE(sqrt); ONE(cbrt);
ONE(erf); ONE(erfc); ONE(lgamma); ONE(tgamma); ONE(fabs); ONE(ceil); ONE(floor); ONE(round); ONE(trunc); ONE(rint); ONE(nearbyint);
TWO(pow); TWO(fmod); TWO(remainder); TWO(hypot); TWO(copysign); TWO(nextafter); TWO(fmin); TWO(fmax); TWO(fdim);
IN_THREE_SIZES(OF_Y_X, atan2);
IN_THREE_SIZES(SCALES, ldexp);
IN_THREE_SIZES(SCALES, scalbn);
IN_THREE_SIZES(ROUNDS, lround);
IN_THREE_SIZES(ROUNDS, lrint);
IN_THREE_SIZES(FREXP, frexp);
IN_THREE_SIZES(MODF, modf);
IN_THREE_SIZES(SINCOS, sincos);
IN_THREE_SIZES(FMA, fma);
double cabs(double _Complex z), carg(double _Complex z);
double _Complex cexp(double _Complex z), clog(double _Complex z), csqrt(double _Complex z), cpow(double _Complex x, double _Complex y);

int abs(int n);
long labs(long n);
long long llabs(long long n);
div_t div(int numerator, int denominator);
ldiv_t ldiv(long numerator, long denominator);
lldiv_t lldiv(long long numerator, long long denominator);
imaxdiv_t imaxdiv(intmax_t numerator, intmax_t denominator);

int rand(void), rand_r([[in]] unsigned *seed);
long random(void), lrand48(void);
double drand48(void);
void srand(unsigned seed), srandom(unsigned seed), srand48(long seed), arc4random_buf(void *buf, size_t size);
uint32_t arc4random(void), arc4random_uniform(uint32_t bound);
/* Random bytes become keys, so they are not recorded. */
[[sets_errno]] ssize_t getrandom(void *buf, size_t size, [[as(random_flags)]] unsigned flags);
[[sets_errno]] int getentropy(void *buf, size_t size);
