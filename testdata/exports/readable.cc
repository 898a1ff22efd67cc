// Calls with values that the listing shows in another form than they have in memory.
#include <string>
#include <vector>

struct point {
	int x, y;
};

int total(const std::vector<int> &numbers, std::vector<int> copy) { return numbers.size() + copy.size(); }
std::size_t greet(const std::string &name) { return name.size(); }
int norm(const point *p) { return p ? p->x + p->y : 0; }

int main() {
	std::vector<int> numbers{1, 2, 3};
	point p{3, 4};
	total(numbers, {});
	greet("world");
	norm(&p);
	norm(nullptr);
}
