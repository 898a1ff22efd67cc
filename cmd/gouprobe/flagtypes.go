package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/units"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value *string
	words []string
}

// addChoice gives cmd such a flag. The words take the place of %s in its usage.
func addChoice(cmd *cobra.Command, value *string, name, short, usage string, words []string) {
	cmd.Flags().VarP(choice{value, words}, name, short, fmt.Sprintf(usage, strings.Join(words, ", ")))
	completeWith(cmd, name, words...)
}

func (c choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("want one of %s", strings.Join(c.words, ", "))
	}
	*c.value = word
	return nil
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

// sizeFlag is a number of bytes. A bare number counts in units of bare.
type sizeFlag struct {
	bytes *int64
	bare  int64
}

func (s *sizeFlag) Set(text string) (err error) {
	*s.bytes, err = units.Size(text, s.bare)
	return err
}

func (s *sizeFlag) String() string { return fmt.Sprint(*s.bytes) }

func (*sizeFlag) Type() string { return "size" }

// lengthFlag is a small number of bytes: a size, or an integer in any of Go's notations.
type lengthFlag int

func (l *lengthFlag) Set(text string) error {
	n, err := strconv.ParseInt(text, 0, 0)
	if err != nil {
		n, err = units.Size(text, 1)
	}
	*l = lengthFlag(n)
	return err
}

func (l *lengthFlag) String() string { return strconv.Itoa(int(*l)) }
func (*lengthFlag) Type() string     { return "size" }

// durationFlag is a duration. A bare number counts seconds.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	parsed, err := units.Duration(text)
	*d = durationFlag(parsed)
	return err
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0" // the help leaves out this default
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "duration" }

// levelFlag is a switch that counts how often it is given. Unlike pflag's counter, it takes =true and =false.
type levelFlag int

func (l *levelFlag) Type() string     { return "bool" }
func (l *levelFlag) IsBoolFlag() bool { return true }
func (l *levelFlag) String() string   { return strconv.FormatBool(*l > 0) }

func (l *levelFlag) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if *l++; !on {
		*l = 0
	}
	return err
}
