package x86

import (
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"
)

func decodeHex(t *testing.T, text string) (Inst, []byte) {
	t.Helper()
	code, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	var in Inst
	if !in.Decode(append(code, 0x90, 0x90)) || int(in.Len) != len(code) {
		t.Fatalf("%s: decoded to %d bytes", text, in.Len)
	}
	if new(Inst).Decode(code[:len(code)-1]) {
		t.Errorf("%s: decoded without its last byte", text)
	}
	return in, code
}

func TestInvalid(t *testing.T) {
	for _, code := range []string{
		"", "\x06", "\xff\xff", "\x8d\xc0", "\x66\xe9\x00\x00\x00\x00", "\x48\xc5\xf8\x77", "\xd5\x10\x01\xc0",
		strings.Repeat("\x66", 15) + "\x90",
	} {
		if new(Inst).Decode([]byte(code)) {
			t.Errorf("% x decodes", code)
		}
	}
}

func TestEffects(t *testing.T) {
	regs := Regs
	for text, want := range map[string]Effects{
		"48 89 f8":          {Known: true, Writes: regs(AX)},                 // mov %rdi,%rax
		"88 c4":             {Known: true, Writes: regs(AX)},                 // mov %al,%ah
		"40 88 c7":          {Known: true, Writes: regs(DI)},                 // mov %al,%dil
		"41 0f 94 c1":       {Known: true, Writes: regs(R9)},                 // sete %r9b
		"48 0f 44 f2":       {Known: true, Writes: regs(SI)},                 // cmove %rdx,%rsi
		"48 87 f7":          {Known: true, Writes: regs(SI, DI)},             // xchg
		"48 f7 e6":          {Known: true, Writes: regs(AX, DX)},             // mul
		"48 f7 f6":          {Writes: regs(AX, DX)},                          // div may fault
		"48 8d 47 08":       {Known: true, Writes: regs(AX)},                 // lea
		"48 39 07":          {Known: true, Accesses: true},                   // cmp
		"0f 11 07":          {Known: true, Accesses: true, Stores: true},     // movups
		"66 48 0f 7e c7":    {Known: true, Writes: regs(DI)},                 // movq %xmm0,%rdi
		"c5 fd d7 c8":       {Known: true, Writes: regs(CX)},                 // vpmovmskb
		"c4 e2 40 f3 ce":    {Known: true, Writes: regs(DI)},                 // blsr %esi,%edi
		"8b 05 00 00 00 00": {Known: true, Writes: regs(AX), Accesses: true}, // mov (%rip)
		"f3 0f 1e fa":       {Known: true},                                   // endbr64
		"0f a2":             {},                                              // cpuid
	} {
		in, code := decodeHex(t, text)
		if got := in.Effects(code); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

// check holds the decoder against x86asm wherever both accept the bytes.
func check(t *testing.T, code []byte) {
	var in Inst
	if !in.Decode(code) {
		return
	}
	if in.Len == 0 || int(in.Len) > min(len(code), MaxLen) {
		t.Fatalf("% x: length %d", code, in.Len)
	}
	in.Effects(code)
	in.Text(code, 0)
	other, err := x86asm.Decode(code, 64)
	if err != nil || other.Op == 0 || in.Encoding != Legacy || in.Flow == Trap {
		return
	}
	if other.Len != int(in.Len) {
		t.Fatalf("% x: length %d, but x86asm has %d for %v", code, in.Len, other.Len, other)
	}
	for _, arg := range other.Args {
		if rel, ok := arg.(x86asm.Rel); ok && (int64(rel) != in.Imm || !in.Jumps() && in.Flow != Call) {
			t.Fatalf("% x: %+v, but x86asm has %v", code, in, other)
		}
		if mem, ok := arg.(x86asm.Mem); ok && in.Mem && in.Base != IP && wholeRegister(mem.Base) != in.Base {
			t.Fatalf("% x: base %v, but x86asm has %v", code, in.Base, other)
		}
	}
}

func TestRandomBytes(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	code := make([]byte, 16)
	for i := range 60_000 {
		_, _ = random.Read(code)
		if i%3 == 0 {
			code[i%2] = 0x0f
		}
		check(t, code)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x62\xf1\x7c\x48\x10\x47\x01"))
	f.Add([]byte("\x48\x8d\x05\x00\x00\x00\x00"))
	f.Fuzz(check)
}
