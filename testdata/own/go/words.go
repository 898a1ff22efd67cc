// Counts words with the standard library, which makes most of its calls.
package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

type word struct {
	text  string
	count int
}

func (w word) String() string { return fmt.Sprintf("%s %d", w.text, w.count) }

func split(text string) []string { return regexp.MustCompile(`\w+`).FindAllString(text, -1) }

func tally[K comparable](counts map[K]int, key K) int {
	counts[key]++
	return counts[key]
}

func rank(counts map[string]int) (ranked []word) {
	for _, text := range slices.Sorted(maps.Keys(counts)) {
		ranked = append(ranked, word{text, counts[text]})
	}
	slices.SortFunc(ranked, func(a, b word) int { return b.count - a.count })
	return ranked
}

func main() {
	counts := map[string]int{}
	for _, text := range split("the quick fox and the lazy dog and the end") {
		tally(counts, text)
	}
	fmt.Println(rank(counts)[0])
}
