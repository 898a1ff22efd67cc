package plan

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

func decodeHex(t *testing.T, text string) *x86.Inst {
	t.Helper()
	code, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	in := new(x86.Inst)
	if !in.Decode(append(code, 0x90, 0x90)) || int(in.Len) != len(code) {
		t.Fatalf("%s: decoded to %d bytes", text, in.Len)
	}
	if new(x86.Inst).Decode(code[:len(code)-1]) {
		t.Errorf("%s: decoded without its last byte", text)
	}
	return in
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
			in := decodeHex(t, text)
			got := "stepped"
			if emulated(in) {
				got = "emulated"
			} else if unprobeable(in) != "" {
				got = "unprobeable"
			}
			if got != want {
				t.Errorf("%s is %s, want %s", name, got, want)
			}
		}
	}
}
