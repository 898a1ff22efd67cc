// Throws from two callbacks. The C++ library catches the first exception, and main sees the second pass through libc.
#include <cstdlib>
#include <ostream>
#include <unistd.h>

struct t_full : std::streambuf {
	int overflow(int) override { throw 1; }
};

static int t_compares(const void *, const void *) { throw 2; }

__attribute__((noipa)) static void raise_another() { throw 3; }

int main() {
	t_full full;
	std::ostream out(&full);
	try {
		out.put('x');
		usleep(20000);
		raise_another();
	} catch (int) {
	}
	try {
		int numbers[2] = {};
		void (*volatile sort)(void *, size_t, size_t, int (*)(const void *, const void *)) = qsort;
		sort(numbers, 2, sizeof *numbers, t_compares);
	} catch (int) {
	}
	return !out.bad();
}
