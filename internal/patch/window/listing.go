package window

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Listing returns a function's windows, patches and stubs as assembly.
func (p *Plan) Listing(fn int) (lines []string) {
	f := &p.Funcs[fn]
	for _, r := range p.moved[f.moved.start:f.moved.end] {
		code := p.file.Bytes(r.Start, uint64(r.End-r.Start))
		var in x86.Inst
		for pc := r.Start; pc < r.End && in.Decode(code[pc-r.Start:]); pc = in.End(pc) {
			lines = append(lines, fmt.Sprintf("moved %#x: %s", pc, in.Text(code[pc-r.Start:], pc)))
		}
	}
	for _, e := range sortedEdits(p.edits[f.edits.start:f.edits.end]) {
		what, to := "jmp", stubLabel(e.stub-f.stubs.start)
		if e.size != longJump && e.size != shortJump {
			what = "the branch now leads to"
		}
		if e.size <= shortJump {
			to = fmt.Sprintf("%#x", e.at+addr.Virt(e.size)+addr.Virt(e.relay))
		}
		lines = append(lines, fmt.Sprintf("patch %#x: %s %s", e.at, what, to))
	}
	return append(lines, p.stubListing(f)...)
}

func stubLabel(offset int32) string { return fmt.Sprintf("stub+%#x", offset) }

func (p *Plan) stubListing(f *Func) (lines []string) {
	links, site := p.links[f.links.start:f.links.end], f.First
	var in x86.Inst
	for at := f.stubs.start; at < f.stubs.end && in.Decode(p.stubs[at:]); at += int32(in.Len) {
		code := slices.Clone(p.stubs[at : at+int32(in.Len)])
		text := in.Text(code, 0)
		mnemonic, _, _ := strings.Cut(text, " ")
		switch {
		case site < f.First+f.Count && at == p.hooks[site]:
			text = "pushq $site"
		case in.Flow == x86.Call:
			what := cmp.Or(string(p.Sites[site].Exit), "entry")
			if p.Sites[site].Point {
				what = "point"
			} else if p.Sites[site].Branch {
				what = "library call"
			}
			text = fmt.Sprintf("callq hook  # %s at %#x", what, p.Sites[site].Addr)
			site++
		case len(links) > 0 && links[0].at < at+int32(in.Len):
			// Show it as if it lay just before address 0, so that a displacement is an address.
			binary.LittleEndian.PutUint32(code[links[0].at-at:], uint32(links[0].to))
			if text = in.Text(code, 0); in.Jumps() {
				text = fmt.Sprintf("%s %#x", mnemonic, links[0].to)
			} else if in.Encoding == x86.Legacy {
				text = strings.Replace(text, "(%rip)", "", 1)
			}
			links = links[1:]
		case in.Jumps():
			text = mnemonic + " " + stubLabel(at+int32(in.Len)+int32(in.Imm)-f.stubs.start)
		}
		lines = append(lines, stubLabel(at-f.stubs.start)+": "+text)
	}
	return lines
}
