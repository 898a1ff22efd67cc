// Built without debug data. Each "//=" line is a call that the listing must show, in order.
#include <string>

#define TRACED __attribute__((noinline, used))
#define USE(x) __asm__ volatile("" : : "g"(x) : "memory")

struct Big { long a, b, c; };
struct Pair { int a, b; };
volatile long sink;

TRACED int t_free(int a, double d, const char *s, unsigned char u) { sink = a; sink = d; sink = *s; sink = u; return 0; }
TRACED Big t_big(long a, short b) { return {a, b, 0}; }
TRACED void t_class(int a, Pair p, int b) { sink = a; sink = p.a; sink = b; }
TRACED int t_size(const std::string &s) { return (int)s.size() + 1; }
TRACED Big t_unsettled(long a, long) { return {a, 0, 0}; }

struct t_Box {
	long n;
	TRACED t_Box(const int &first);
	TRACED int get(int add) const { return (int)n + add; }
	TRACED static void set(int a, long b) { sink = a; sink = b; }
};

t_Box::t_Box(const int &first) : n(first) {}

int main() {
	USE(t_free(-1, 2, "text", 200));
	//= t_free arg1=-1 arg2=<<2>> arg3="text" arg4=200
	USE(t_big(1, -2).a);
	//= t_big arg1=1 arg2=-2
	t_class(1, {2, 3}, 4);
	//= t_class arg1=1 arg2=? arg3=?
	USE(t_size("hello"));
	//= t_size arg1="hello"
	USE(t_unsettled(1, 2).a);
	t_Box box(5);
	//= t_Box::t_Box this=PTR arg1=5
	USE(box.get(6));
	//= t_Box::get this=PTR arg1=6
	t_Box::set(7, 8);
	//= t_Box::set arg1=7 arg2=8
}
