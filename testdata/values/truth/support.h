// The start of each generated C++ program: it makes values, and prints them through their public interfaces.
#include <array>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

enum class Color : short { Red = -1, Green, Blue = 300 };

inline void put(const char *text) { fputs(text, stdout); }

template <class T> struct Show {
	static void it(const T &v) { v.show(); }
};
template <class T> __attribute__((noinline)) void show(const T &v) { Show<T>::it(v); }

template <class T> void showTarget(const T *p) {
	if (!p) {
		return put("\"0x0\"");
	}
	printf("{\"ptr\":\"%p\",\"value\":", (const void *)p);
	show(*p);
	put("}");
}

template <class List> void showItems(const List &list) {
	const char *separator = "";
	put("[");
	for (const auto &item : list) {
		put(std::exchange(separator, ","));
		show<std::remove_cv_t<typename List::value_type>>(item);
	}
	put("]");
}

template <class T> void showShared(const T *p, long owners) {
	put("{\"get\":");
	showTarget(p);
	printf(",\"use_count\":%ld,\"weak_count\":null}", owners);
}

#define SHOW(TYPE, ...) \
	struct Show<TYPE> { \
		static void it(TYPE const &v) { __VA_ARGS__; } \
	}
#define COMMA ,

template <> SHOW(bool, put(v ? "true" : "false"));
template <> SHOW(short, printf("%d", v));
template <> SHOW(int, printf("%d", v));
template <> SHOW(unsigned long, printf("%lu", v));
template <> SHOW(float, printf("%.3f", v));
template <> SHOW(double, printf("%.3f", v));
template <> SHOW(Color, put(v == Color::Red ? "\"Red\"" : v == Color::Green ? "\"Green\"" : "\"Blue\""));
template <> SHOW(const char *, printf("\"%s\"", v));
template <> SHOW(std::string, printf("\"%s\"", v.c_str()));
template <> SHOW(std::string_view, printf("\"%.*s\"", (int)v.size(), v.data()));
template <class T> SHOW(const T *, showTarget(v));
template <class T> SHOW(std::vector<T>, showItems(v));
template <class T, size_t N> SHOW(std::span<const T COMMA N>, showItems(v));
template <class T, size_t N> SHOW(std::array<T COMMA N>, showItems(v));
template <class T> SHOW(std::optional<T>, v ? show(*v) : put("{\"tag\":\"nullopt\"}"));
template <class A, class B> SHOW(std::pair<A COMMA B>, put("{\"first\":"), show(v.first), put(",\"second\":"), show(v.second), put("}"));
template <class T> SHOW(std::unique_ptr<T>, showTarget(v.get()));
template <class T> SHOW(std::shared_ptr<T>, v ? showShared(v.get(), v.use_count()) : put("\"0x0\""));
template <class T> SHOW(std::weak_ptr<T>, long n = v.use_count(); n ? showShared(v.lock().get(), n) : put("{\"tag\":\"expired\"}"));

// keep returns a copy of a value that lives for ever.
template <class T> __attribute__((noinline)) T &keep(T v) { return *new T(std::move(v)); }

template <class T> __attribute__((noinline)) std::vector<T> with(std::vector<T> list, T item) {
	list.push_back(std::move(item));
	return list;
}

template <class T> __attribute__((noinline)) std::unique_ptr<T> unique(T v) { return std::make_unique<T>(std::move(v)); }
template <class T> __attribute__((noinline)) std::shared_ptr<T> shared(T v) { return std::make_shared<T>(std::move(v)); }
