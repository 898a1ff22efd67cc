package digits

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

func TestNumbersAreAsInFmt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []uint64{math.MaxUint64, math.MaxInt64, math.MaxInt64 + 1}
	for n := range uint64(10_000) { // each number that decimalWord divides, in both halves of the word
		numbers = append(numbers, n, n*10_001, random.Uint64()>>random.IntN(64), -n)
	}
	for n := uint64(1); n <= 1e18; n *= 10 {
		numbers = append(numbers, 10*n-1, 10*n, 10*n+1)
	}
	for _, n := range numbers {
		width := random.IntN(24)
		got := AppendHex(append(AppendInt(append(AppendUint([]byte(">"), n), ' '), int64(n)), ' '), n)
		got = AppendPadded(append(AppendPadded(append(got, ' '), n, width, '0'), ' '), n, width, ' ')
		if want := fmt.Sprintf(">%d %d %x %0*d %*d", n, int64(n), n, width, n, width, n); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
