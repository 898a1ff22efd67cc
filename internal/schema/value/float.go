package value

import (
	"math"
	"math/big"
	"strconv"
)

// ExtendedBits is the width of a FormFloat in the x87's format, which is C's long double.
const ExtendedBits = 80

// The x87's format has 64 bits of mantissa, whose leading one is stored, then these.
const (
	extendedExponent = 0x7fff
	extendedBias     = 16383
	extendedSign     = 0x8000
)

func float(num number) Value {
	switch num.width {
	case 32:
		f := float64(math.Float32frombits(uint32(num.low)))
		return Value{kind: KindFloat, flags: flagSingle, num: math.Float64bits(f)}
	case 64:
		return Value{kind: KindFloat, num: num.low}
	case ExtendedBits:
		return extended(num)
	}
	return Value{}
}

// extended keeps the bits of a finite number as they are, since a float64 would round it.
func extended(num number) Value {
	special := math.NaN()
	switch exponent := num.high & extendedExponent; {
	case exponent != 0 && num.low>>63 == 0: // the x87 rejects such an operand
	case exponent != extendedExponent:
		return Value{kind: KindFloat, flags: flagExtended, num: num.low, high: num.high}
	case num.low<<1 == 0:
		special = math.Inf(-int(num.high & extendedSign))
	}
	return Value{kind: KindFloat, num: math.Float64bits(special)}
}

func (v *Value) extended() *big.Float {
	f := new(big.Float).SetUint64(v.num)
	f.SetMantExp(f, max(int(v.high&extendedExponent), 1)-extendedBias-63)
	if v.high&extendedSign != 0 {
		f.Neg(f)
	}
	return f
}

func (v *Value) float64() float64 {
	if v.flags&flagExtended != 0 {
		f, _ := v.extended().Float64()
		return f
	}
	return math.Float64frombits(v.num)
}

// IsLongDouble reports whether v is a float that [Value.Float64] may have to round.
func IsLongDouble(v *Value) bool { return v.flags&flagExtended != 0 }

// finite reports whether a float is neither infinite nor NaN.
func (v *Value) finite() bool {
	f := math.Float64frombits(v.num)
	return v.flags&flagExtended != 0 || !math.IsNaN(f) && !math.IsInf(f, 0)
}

// appendFloat appends the fewest digits that tell the number from all others of its type.
func (v *Value) appendFloat(dst []byte) []byte {
	switch {
	case v.flags&flagExtended != 0:
		return v.extended().Append(dst, 'g', -1)
	case v.flags&flagSingle != 0:
		return strconv.AppendFloat(dst, v.float64(), 'g', -1, 32)
	}
	return strconv.AppendFloat(dst, v.float64(), 'g', -1, 64)
}
