// Each "//=" line is an event that the listing must show, in order.
#define TRACED __attribute__((noipa))

volatile long sink = 3;

// DWARF lists both destructors, and does not say which one applies.
template <bool Owns> struct Handle {
	int fd;
	~Handle() requires Owns { sink = 3; }
	~Handle() = default;
};

TRACED Handle<false> t_borrow(int fd) { return {fd}; }
TRACED Handle<true> t_own(int fd) { return {fd}; }
TRACED Handle<false> t_borrowed() { return {int(sink)}; }
TRACED Handle<true> t_owned() { return {int(sink)}; }

TRACED void t_parallel() {
	long total = 0;
#pragma omp parallel num_threads(1)
	sink = ++total;
}

int main() {
	t_borrow(8);
	//= t_borrow fd=8
	//= t_borrow__return ret={fd=8}
	t_own(9);
	//= t_own fd=9
	//= t_own__return ret={fd=9}
	t_borrowed();
	//= t_borrowed__return ret={fd=3}
	t_owned();
	//= t_owned__return ret={fd=3}
	t_parallel();
	//= t_parallel._omp_fn.0 arg1=PTR
}
