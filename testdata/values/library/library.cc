// The types of the standard library, sound and damaged. The "//=" lines are the listing under --deref 2.
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <sys/mman.h>
#include <vector>

struct Item {
	int id;
	std::string name;
	Item *next;
};

struct Path : std::vector<short> {
	int cost = 3;
};

#define TRACED(NAME, TYPE) \
	extern "C" __attribute__((noinline)) void NAME(TYPE v) { asm volatile(".fill 8, 1, 0x90" : : "r"(&v) : "memory"); }

TRACED(t_string, const std::string &)
TRACED(t_vector, const std::vector<int> &)
TRACED(t_strings, const std::vector<std::string> &)
TRACED(t_chars, const std::vector<char> &)
TRACED(t_bits, const std::vector<bool> &)
TRACED(t_span, std::span<const long>)
TRACED(t_optional, const std::optional<std::string> &)
TRACED(t_unique, const std::unique_ptr<Item> &)
TRACED(t_buffer, const std::unique_ptr<char[]> &)
TRACED(t_shared, const std::shared_ptr<int> &)
TRACED(t_weak, const std::weak_ptr<int> &)
TRACED(t_item, const Item *)
TRACED(t_path, const Path &)

// forged returns an object that is made of some words. It is never destroyed.
template <class T, class... Words> const T &forged(Words... words) {
	return *reinterpret_cast<T *>(new uintptr_t[8]{(uintptr_t)words...});
}

template <class T> const T &at(const void *address) {
	asm volatile("" : "+r"(address));
	return *static_cast<const T *>(address);
}

int main() {
	// Between two pages that are there lies one that is gone.
	char *gone = static_cast<char *>(mmap(nullptr, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + 4096;
	mprotect(gone, 4096, PROT_NONE);
	char *dangling = gone + 1024, *wild = (char *)0xdeadbeefdeadbee0;

	t_string("short");
	//= t_string v="short"
	t_string(std::string(70, 'x'));
	//= t_string v="xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"...
	t_string(at<std::string>(dangling));
	//= t_string v=PTR<empty or unreadable>
	t_string(forged<std::string>(dangling + 1, 30, dangling + 1));
	//= t_string v=PTR<empty or unreadable>
	t_string(forged<std::string>(wild + 1, 30, wild + 1));
	//= t_string v=PTR<unreadable>

	t_vector({});
	//= t_vector v=[]
	t_vector(std::vector<int>(17));
	//= t_vector v=[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ...]
	t_vector(at<std::vector<int>>(nullptr));
	//= t_vector v=NULL
	t_vector(at<std::vector<int>>(dangling));
	//= t_vector v=PTR<empty or unreadable>
	t_vector(forged<std::vector<int>>(dangling, dangling + 8, dangling + 8));
	//= t_vector v=PTR<empty or unreadable>
	t_vector(forged<std::vector<int>>(wild, wild + 8, wild + 8));
	//= t_vector v=PTR<unreadable>
	t_vector(forged<std::vector<int>>(gone, gone - 8, gone));
	//= t_vector v=<invalid>
	int *last = reinterpret_cast<int *>(gone) - 1;
	*last = 7;
	t_vector(forged<std::vector<int>>(last, last + 3, last + 3));
	//= t_vector v=[7, ...]

	t_strings({"a", "", "a string that is too long to be inline"});
	//= t_strings v=["a", "", "a string that is too long to be inline"]
	t_strings(forged<std::vector<std::string>>(dangling, dangling + 96, dangling + 96));
	//= t_strings v=PTR<empty or unreadable>
	t_chars({'o', 'k'});
	//= t_chars v="ok"
	t_bits({true, false, true});
	//= t_bits v=[true, false, true]

	t_span({});
	//= t_span v=[]
	t_span({reinterpret_cast<long *>(dangling), 2});
	//= t_span v=PTR<empty or unreadable>
	t_span({reinterpret_cast<long *>(8), 2});
	//= t_span v=0x8<unreadable>

	t_optional("some");
	//= t_optional v="some"
	t_optional(*new std::optional<std::string>());
	//= t_optional v=nullopt
	t_optional(forged<std::optional<std::string>>(0, 0, 0, 7, 7));
	//= t_optional v=<invalid>

	Item first{1, "one", nullptr}, second{2, "two", &first}, third{3, "three", &second};
	t_item(&third);
	//= t_item v=PTR->{id=3, name="three", next=PTR->{id=2, name="two", next=PTR}}
	t_item(nullptr);
	//= t_item v=NULL
	first.next = reinterpret_cast<Item *>(dangling);
	t_item(&first);
	//= t_item v=PTR->{id=1, name="one", next=PTR<empty or unreadable>}
	t_unique(std::make_unique<Item>(Item{4, "four", reinterpret_cast<Item *>(wild)}));
	//= t_unique v=PTR->{id=4, name="four", next=PTR<unreadable>}
	t_unique(*new std::unique_ptr<Item>());
	//= t_unique v=NULL
	t_unique(forged<std::unique_ptr<Item>>(dangling));
	//= t_unique v=PTR<empty or unreadable>
	t_buffer(std::make_unique<char[]>(4));
	//= t_buffer v=PTR

	auto shared = std::make_shared<int>(42), other = shared;
	std::weak_ptr<int> weak = shared;
	t_shared(shared);
	//= t_shared v={get=PTR->42, use_count=2, weak_count=1}
	t_shared(*new std::shared_ptr<int>());
	//= t_shared v=NULL
	t_shared(forged<std::shared_ptr<int>>(dangling, dangling));
	//= t_shared v=PTR<empty or unreadable>
	t_shared(std::shared_ptr<int>(shared, reinterpret_cast<int *>(wild)));
	//= t_shared v={get=PTR<unreadable>, use_count=3, weak_count=1}
	other.reset();
	t_weak(weak);
	//= t_weak v={get=PTR->42, use_count=1, weak_count=1}
	shared.reset();
	t_weak(weak);
	//= t_weak v=expired

	Path path;
	path.push_back(-9);
	t_path(path);
	//= t_path v={vector=[-9], cost=3}
}
