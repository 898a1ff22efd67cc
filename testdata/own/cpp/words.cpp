// Counts words with the standard containers. At -O0, nearly all its calls are the standard library's.
#include <algorithm>
#include <cstdio>
#include <map>
#include <sstream>
#include <string>
#include <unordered_set>
#include <vector>

struct Word { std::string text; int count; };
bool operator==(const Word &a, const Word &b) { return a.count == b.count; }
template <> struct std::hash<Word> {
	size_t operator()(const Word &w) const { return w.count; }
};

std::vector<std::string> split(const char *text) {
	std::vector<std::string> words;
	std::istringstream in(text);
	for (std::string word; in >> word;) words.push_back(word);
	return words;
}

template <class Map> int tally(Map &counts, const std::string &word) { return ++counts[word]; }

std::vector<Word> rank(const std::map<std::string, int> &counts) {
	std::vector<Word> ranked;
	for (auto &[text, count] : counts) ranked.push_back({text, count});
	std::sort(ranked.begin(), ranked.end(), [](const Word &a, const Word &b) { return a.count > b.count; });
	return ranked;
}

int main() {
	std::map<std::string, int> counts;
	for (auto &word : split("the quick fox and the lazy dog and the end")) tally(counts, word);
	auto ranked = rank(counts);
	std::unordered_set<Word> levels(ranked.begin(), ranked.end());
	std::printf("%s %zu\n", ranked[0].text.c_str(), levels.size());
}
