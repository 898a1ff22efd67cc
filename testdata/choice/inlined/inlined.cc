// With -O2, only kept and the constructor have code of their own.
#include <algorithm>

volatile int sink;

static int vanishes(int n) { return sink += n; }
static int folds(int n) { return n * n; }
namespace {
struct Counter {
	__attribute__((noinline)) Counter() { sink = 1; }
};
}
int kept(int n) { return sink -= n; }

int main(int argc, char **) {
	Counter c;
	sink = std::max(vanishes(argc), kept(argc)) + folds(3);
}
