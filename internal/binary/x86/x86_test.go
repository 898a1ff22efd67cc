package x86

import (
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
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

func TestProbeClass(t *testing.T) {
	for want, cases := range map[string]map[string]string{
		"emulated": {
			"push %rbp": "55", "push %r15": "41 57", "nop": "90", "jmp": "eb 00", "jmp32": "e9 00 00 00 00",
			"jne": "75 00", "jne32": "0f 85 00 00 00 00", "call": "e8 00 00 00 00", "bnd jmp": "f2 e9 00 00 00 00",
			"addr32 call": "67 e8 00 00 00 00",
		},
		"stepped": {
			"endbr64": "f3 0f 1e fa", "rex.W push": "48 55", "push imm": "6a 01", "ret": "c3", "rep ret": "f3 c3",
			"ret n": "c2 08 00", "nopl": "0f 1f 00", "jmp *%rax": "ff e0", "jrcxz": "e3 00",
			"mov %fs:": "64 48 8b 04 25 28 00 00 00", "movabs": "48 b8 01 02 03 04 05 06 07 08",
			"mov moffs": "a1 01 02 03 04 05 06 07 08", "test imm16": "66 f7 c1 01 00", "not": "f7 d0",
			"adcx": "66 0f 38 f6 c1", "rdsspq": "f3 48 0f 1e c8", "extrq": "66 0f 78 c0 01 02",
			"vmovups": "c5 fc 10 0f", "shlx": "c4 e2 71 f7 c0", "evex vmovups": "62 f1 7c 48 10 47 01",
		},
		"unprobeable": {
			"lock": "f0 ff 07", "notrack": "3e ff e0", "cs nop": "66 2e 0f 1f 84 00 00 00 00 00", "int3": "cc",
			"hlt": "f4", "int": "cd 80", "mov ss": "8e d0", "syscall": "0f 05", "ud2": "0f 0b", "pushf": "9c",
			"rep stos": "f3 48 ab", "nop5": "0f 1f 44 00 00", "xchg %r8,%rax": "49 90", "pause": "f3 90",
			"xchg %ax,%ax": "66 90", "tls call": "66 66 48 e8 00 00 00 00", "xbegin": "c7 f8 00 00 00 00",
			"vzeroupper": "c5 f8 77", "vpcmpeqb": "c5 fd 74 0f", "vpor": "c5 f5 eb c2", "vpsubsb": "c5 f5 e8 c2",
			"vpbroadcastb": "62 e2 7d 28 7a c6", "kmovw": "c5 f8 90 c1", "vcmpps": "c5 f0 c2 c2 00",
			"vfnmadd132ss": "c4 e2 71 9d c2", "vmovd": "c5 f9 6e c6", "vpxor": "c5 f9 ef c0",
			"vpalignr": "c4 e3 71 0f c2 01", "vprotd": "8f e8 78 c2 c1 07", "bextr imm": "8f ea 78 10 c1 01 02 03 04",
			"vaddph": "62 f5 74 48 58 c2",
		},
	} {
		for name, text := range cases {
			in, _ := decodeHex(t, text)
			got := "stepped"
			if in.Emulated() {
				got = "emulated"
			} else if in.Unprobeable() != "" {
				got = "unprobeable"
			}
			if got != want {
				t.Errorf("%s is %s, want %s", name, got, want)
			}
		}
	}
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
	regs := fetch.Regs
	for text, want := range map[string]Effects{
		"48 89 f8":          {Known: true, Writes: regs(fetch.AX)},                 // mov %rdi,%rax
		"88 c4":             {Known: true, Writes: regs(fetch.AX)},                 // mov %al,%ah
		"40 88 c7":          {Known: true, Writes: regs(fetch.DI)},                 // mov %al,%dil
		"41 0f 94 c1":       {Known: true, Writes: regs(fetch.R9)},                 // sete %r9b
		"48 0f 44 f2":       {Known: true, Writes: regs(fetch.SI)},                 // cmove %rdx,%rsi
		"48 87 f7":          {Known: true, Writes: regs(fetch.SI, fetch.DI)},       // xchg
		"48 f7 e6":          {Known: true, Writes: regs(fetch.AX, fetch.DX)},       // mul
		"48 f7 f6":          {Writes: regs(fetch.AX, fetch.DX)},                    // div may fault
		"48 8d 47 08":       {Known: true, Writes: regs(fetch.AX)},                 // lea
		"48 39 07":          {Known: true, Accesses: true},                         // cmp
		"0f 11 07":          {Known: true, Accesses: true, Stores: true},           // movups
		"66 48 0f 7e c7":    {Known: true, Writes: regs(fetch.DI)},                 // movq %xmm0,%rdi
		"c5 fd d7 c8":       {Known: true, Writes: regs(fetch.CX)},                 // vpmovmskb
		"c4 e2 40 f3 ce":    {Known: true, Writes: regs(fetch.DI)},                 // blsr %esi,%edi
		"8b 05 00 00 00 00": {Known: true, Writes: regs(fetch.AX), Accesses: true}, // mov (%rip)
		"f3 0f 1e fa":       {Known: true},                                         // endbr64
		"0f a2":             {},                                                    // cpuid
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
		if mem, ok := arg.(x86asm.Mem); ok && in.Mem && in.Base != fetch.IP && wholeRegister(mem.Base) != in.Base {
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
