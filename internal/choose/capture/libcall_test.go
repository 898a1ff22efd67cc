package capture

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/prototype"
)

// libraryLimits are like those of the two engines, and of one with hardly any room.
var libraryLimits = []fetch.Limits{
	{Params: fetch.Budget{Fetches: 320, Bytes: 4032}, Results: fetch.Budget{Fetches: 256, Bytes: 3072}, Vectors: true, Check: func(fetch.Arg) error { return nil }},
	{Params: fetch.Budget{Fetches: 96, Bytes: 1408}, Results: fetch.Budget{Fetches: 24, Bytes: 1216}, Check: func(a fetch.Arg) error {
		if a.From != fetch.FromReg || a.Type.Kind == fetch.Outcome {
			return errors.New("no such fetch")
		}
		return nil
	}},
	{Params: fetch.Budget{Fetches: 3, Bytes: 80}, Results: fetch.Budget{Fetches: 2, Bytes: 16}, Check: func(fetch.Arg) error { return nil }},
}

// decodeWith returns the values of a capture as text, if each word of each fetch is the one that word returns.
func decodeWith(p *Planner, c Capture, word func(fetch.Arg) string) string {
	var fetched [][]byte
	for _, a := range c.Args {
		fetched = append(fetched, bytes.Repeat([]byte(word(a)), a.Type.Room()/8))
	}
	var texts []string
	for _, v := range c.Layout.Decode(nil, new(p.Types()), fetched, nil) {
		texts = append(texts, v.Name+"="+string(v.AppendText(nil)))
	}
	return strings.Join(texts, " ")
}

func three(fetch.Arg) string { return "\x03\x00\x00\x00\x00\x00\x00\x00" }

func TestOutputsAreUnknownWhereTheArgumentsAre(t *testing.T) {
	set, _ := prototype.Load(nil)
	p := New(nil, nil, Options{Limits: libraryLimits[0], Prototypes: set})
	for symbol, want := range map[string]string{"read": "ret=3 *buf=?", "waitpid": "ret=3 *status=?", "strncpy": "ret=0x3", "sincos": "*sin=? *cos=?"} {
		got := decodeWith(p, p.LibraryResults(symbol), func(a fetch.Arg) string {
			if a.From == fetch.FromEntry && len(a.Derefs) == 0 {
				return "\x00\x00\x00\x00\x00\x00\x00\x80"
			}
			return three(a)
		})
		if got != want {
			t.Errorf("%s: %s", symbol, got)
		}
	}
}

func TestAMangledImportHasItsTypesOnlyIfItsNameTellsTheirPlaces(t *testing.T) {
	p := New(nil, nil, Options{Limits: libraryLimits[0]})
	for symbol, want := range map[string]string{"_ZN3BoxC1Eib": "this=0x3 arg1=3 arg2=3", "_ZN3Box3getEi": "", "unknown": ""} {
		if got := decodeWith(p, p.LibraryParams(symbol), three); got != want {
			t.Errorf("%s: %s", symbol, got)
		}
	}
}

// FuzzPrototypes changes whole words of some declarations. What is not refused must be planned and decoded without harm.
func FuzzPrototypes(f *testing.F) {
	words := strings.Fields(`enum [[ flags ( 3 ) ]] e { A , B = 4 } ; typedef struct s { char c [ 9 ] ; union { long double d ; char * p ; } ; } t ;
		[[ sets_errno ( ret < 0 ) , as ( e ) ]] short f ( [[ in , out ]] t * a , t b , float x , [[ char ]] int n , [[ out ( ret * n ) , max ( 5 ) ]] void * v ,
		[[ list ]] char * * l , [[ printf ]] char * s , [[ next ( unknown m ) , if ( n & B ) ]] ... ) ;`)
	f.Add([]byte{})
	f.Add([]byte{53, 17, 0})
	f.Fuzz(func(t *testing.T, edits []byte) {
		text, path := slices.Clone(words), filepath.Join(t.TempDir(), "f.h")
		for ; len(edits) >= 3; edits = edits[3:] {
			at, word := int(edits[0])%len(text), words[int(edits[1])%len(words)]
			text[at] = []string{word, "", text[at] + " " + word}[edits[2]%3]
		}
		if err := os.WriteFile(path, []byte(strings.Join(text, " ")), 0o644); err != nil {
			t.Fatal(err)
		}
		set, err := prototype.Load([]string{path})
		if err != nil && slices.Equal(text, words) {
			t.Fatal(err)
		}
		for _, limits := range libraryLimits {
			p := New(nil, nil, Options{Limits: limits, Prototypes: set})
			for _, c := range []Capture{p.LibraryParams("f"), p.LibraryResults("f")} {
				decodeWith(p, c, func(fetch.Arg) string { return "%s%f%d\x00\x00" })
			}
		}
	})
}
