// Has stacks through templates of the standard library, a thread and an exception.
#include <algorithm>
#include <stdexcept>
#include <thread>
#include <vector>

namespace shapes {
struct Square {
	int side;
	__attribute__((noipa)) int area() const {
		if (side < 0) throw std::domain_error("negative");
		return side * side;
	}
};

__attribute__((noipa)) int smallest(std::vector<Square> all) {
	try {
		std::sort(all.begin(), all.end(), [](Square a, Square b) { return a.area() < b.area(); });
	} catch (const std::exception &) {
		return -1;
	}
	return all[0].side;
}
} // namespace shapes

int main() {
	std::thread([] { shapes::smallest({{3}, {1}, {2}}); }).join();
	return shapes::smallest({{3}, {-1}}) + 1;
}
