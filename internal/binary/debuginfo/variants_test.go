package debuginfo

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// casesOfParams lists the variants of the parameters of the function at pc.
func casesOfParams(in *Info, pc addr.Virt) (text string) {
	for _, p := range in.FunctionAt(pc).Scope(pc) {
		for i := 0; p.Type.Variants() != nil && i < len(p.Type.Variants().Cases); i++ {
			c := p.Type.Variants().Cases[i]
			if text += c.Name; !c.Default {
				text += fmt.Sprintf("=%x:%x", c.High, c.Low)
			}
			text += " "
		}
	}
	return text
}

func TestVariants(t *testing.T) {
	path := testenv.Build(t, "rustc", "dwarf/rust/enums.rs", "-g", "--crate-type=cdylib", "-Cpanic=abort", "-Clto")
	f := open(t, path)
	symbol, _ := f.file.Lookup("enums")
	equal(t, "cases", casesOfParams(f.Info, symbol.Addr), "Flag Missing=0:2 Low=0:fffffffd High=0:fd None=0:0 Some=0:1 Ok ")

	s := specimen{}
	if err := s.add("main", path); err != nil {
		t.Fatal(err)
	}
	random, outcomes := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for range 2000 {
		damaged := s.patched(uint8(random.Uint32()), random.Uint32N(2048), []byte{byte(random.Uint32())})
		outcomes[casesOfParams(damaged.open(), symbol.Addr)] = true
	}
	if len(outcomes) < 10 {
		t.Errorf("the damage hardly reached the variants: %v", outcomes)
	}
}
