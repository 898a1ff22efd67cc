package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// splitWords splits a list at commas and white space, so that it may come from pgrep, pidof or ps.
func splitWords(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// idList is a flag that takes ids of processes or threads.
type idList []int

func (l *idList) Set(list string) error {
	words := splitWords(list)
	if len(words) == 0 {
		return errors.New("the list is empty; if it comes from pgrep or pidof, no such process is running")
	}
	for _, word := range words {
		id, err := strconv.Atoi(word)
		if err != nil {
			return errors.New("want whole numbers with commas or spaces between them")
		}
		*l = append(*l, id)
	}
	return nil
}

func (l *idList) String() string { return strings.Trim(fmt.Sprint(*l), "[]") }
func (*idList) Type() string     { return "ids" }

// refuseStrayID explains an argument that is the rest of a list of ids, as in -p $(pgrep app).
func refuseStrayID(flags *pflag.FlagSet, args []string) error {
	if len(args) == 0 || flags.ArgsLenAtDash() == 0 || new(idList).Set(args[0]) != nil {
		return nil
	}
	if _, err := exec.LookPath(args[0]); err == nil {
		return nil
	}
	for _, name := range []string{"pid", "tid"} {
		if flags.Changed(name) {
			return fmt.Errorf(`%q looks like one more id; put quotes around the list, as in --%s "$(pgrep app)"`, args[0], name)
		}
	}
	return nil
}

// nameList is a flag that takes names between commas or on lines. They may have spaces, and in double
// quotes also commas.
type nameList []string

func (l *nameList) Set(list string) error {
	r := csv.NewReader(strings.NewReader(list))
	r.FieldsPerRecord = -1
	lines, err := r.ReadAll()
	if err != nil {
		r = csv.NewReader(strings.NewReader(list))
		r.FieldsPerRecord, r.TrimLeadingSpace = -1, true // it may be a space before a quote
		if lines, err = r.ReadAll(); err != nil {
			return errors.New(`want names with commas between them, and double quotes around a name that has a comma`)
		}
	}
	for _, line := range lines {
		for _, name := range line {
			// A thread's name can start or end with a space, so both readings count.
			if *l = append(*l, name); strings.TrimSpace(name) != name {
				*l = append(*l, strings.TrimSpace(name))
			}
		}
	}
	return nil
}

func (l *nameList) String() string { return strings.Join(*l, ",") }
func (*nameList) Type() string     { return "names" }

// wordList lets a flag that takes words between commas take white space too.
type wordList struct{ pflag.Value }

func (l wordList) Set(list string) error { return l.Value.Set(strings.Join(splitWords(list), ",")) }

// warnOfLists points out a list that was given to a flag which takes one name each time. Such a flag
// cannot split at commas, because the names of C++, Rust and Go have them.
func warnOfLists(cmd *cobra.Command) {
	for _, name := range []string{"func", "exclude", "under", "root", "libcall", "object", "event", "del"} {
		values, _ := cmd.Flags().GetStringArray(name) // none if the command has no such flag
		for _, text := range values {
			items := listItems(text)
			if len(items) < 2 {
				continue
			}
			flag := "--" + name
			if short := cmd.Flags().Lookup(name).Shorthand; short != "" {
				flag = "-" + short
			}
			for i, item := range items {
				items[i] = flag + " " + names.ShellWord(item)
			}
			warnTo(cmd)(fmt.Sprintf("%s takes no list, so %q is one name; for several, write %s", flag, text, strings.Join(items, " ")))
		}
	}
}

// listItems splits text at the commas outside brackets. It returns nil if a comma may be part of a
// name, as in "operator," or "*int, char*".
func listItems(text string) (items []string) {
	if strings.Contains(text, "operator") || strings.HasPrefix(text, "*") && strings.Contains(text, ", ") {
		return nil
	}
	depth, start := 0, 0
	for i, r := range text + "," {
		switch {
		case strings.ContainsRune("<([{", r):
			depth++
		case strings.ContainsRune(">)]}", r):
			if depth--; depth < 0 {
				return nil
			}
		case r == ',' && depth == 0:
			item := strings.TrimSpace(text[start:i])
			if item == "" {
				return nil
			}
			items, start = append(items, item), i+1
		}
	}
	if depth > 0 {
		return nil
	}
	return items
}
