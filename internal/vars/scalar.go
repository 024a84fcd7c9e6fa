package vars

import (
	"bytes"
	"debug/dwarf"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/regs"
)

// scalar puts in words the bytes of a value that has no parts.
func (s *scope) scalar(t *entry, data []byte) (string, error) {
	if t.tag == dwarf.TagEnumerationType {
		return enumerator(t, data), nil
	}
	value := littleEndian(data)
	switch code := t.encoding(); {
	case t.tag != dwarf.TagBaseType || code == encodingAddress:
		return s.pointer(t.underlying(), value), nil
	case code == encodingFloat:
		return s.float(t, data)
	case code == encodingComplex:
		re, err := s.float(t, data[:len(data)/2])
		im, _ := s.float(t, data[len(data)/2:])
		return re + " + " + im + "i", err
	case code == encodingBool && value <= 1:
		return strconv.FormatBool(value == 1), nil
	case t.isChar() && ' ' <= value && value <= '~':
		return fmt.Sprintf("%d %q", value, rune(value)), nil
	case code == encodingBool, code == encodingUTF, encodingSigned <= code && code <= encodingUnsignedChar:
		return integer(data, code.isSigned()), nil
	}
	return "", errUnsupported
}

func integer(data []byte, signed bool) string {
	value := bigUnsigned(data)
	if signed && data[len(data)-1]&0x80 != 0 {
		value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return value.String()
}

func bigUnsigned(data []byte) *big.Int {
	data = slices.Clone(data)
	slices.Reverse(data)
	return new(big.Int).SetBytes(data)
}

// An enumeration is what the children of a type say, worked out once.
type enumeration struct {
	names    map[uint64]string // by value, cut to the type's size
	negative bool
}

func enumerationOf(t *entry) *enumeration {
	if t.enumeration == nil {
		size, _ := t.number(dwarf.AttrByteSize)
		t.enumeration = &enumeration{names: map[uint64]string{}}
		for _, e := range slices.Backward(t.children()) {
			if value, ok := e.number(dwarf.AttrConstValue); ok && e.tag == dwarf.TagEnumerator {
				t.enumeration.names[number{bits: value, size: int(min(size, 8))}.truncated().bits] = e.name()
				t.enumeration.negative = t.enumeration.negative || int64(value) < 0
			}
		}
	}
	return t.enumeration
}

// isSigned reports whether an integer or enumeration type has negative values.
func isSigned(t *entry) bool {
	if base := t.underlying(); base != nil {
		return base.encoding().isSigned()
	}
	return t.encoding().isSigned() || enumerationOf(t).negative
}

func enumerator(t *entry, data []byte) string {
	if name := enumerationOf(t).names[littleEndian(data)]; name != "" && len(data) <= 8 {
		return name
	}
	return integer(data, isSigned(t))
}

// x87Size is the bytes of a long double on x86 that are not padding.
const x87Size = 10

// isX87 reports whether a floating-point type, if it is wider than double, is the x87's.
func (s *scope) isX87(t *entry) bool {
	arch := s.frame.regs.Arch
	return (arch == regs.AMD64 || arch == regs.I386) && !strings.Contains(t.name(), "128")
}

func (s *scope) float(t *entry, data []byte) (string, error) {
	switch {
	case len(data) == 4:
		return strconv.FormatFloat(float64(math.Float32frombits(uint32(littleEndian(data)))), 'g', -1, 32), nil
	case len(data) == 8:
		return strconv.FormatFloat(math.Float64frombits(littleEndian(data)), 'g', -1, 64), nil
	case len(data) >= x87Size && s.isX87(t):
		return wideFloat(data[:x87Size], 64), nil
	case len(data) == 16:
		return wideFloat(data, 113), nil
	}
	return "", errUnsupported
}

// wideFloat prints an x87 or a quadruple-precision number: a mantissa, 15 bits of exponent, then the sign.
func wideFloat(data []byte, precision int) string {
	top := littleEndian(data[len(data)-2:])
	mantissa, exponent := bigUnsigned(data[:len(data)-2]), int(top&0x7fff)
	mantissa.SetBit(mantissa, precision-1, 0)
	value := new(big.Float).SetPrec(uint(precision))
	switch {
	case exponent == 0x7fff && mantissa.Sign() != 0:
		return "NaN"
	case exponent == 0x7fff:
		value.SetInf(false)
	default:
		mantissa.SetBit(mantissa, precision-1, uint(min(exponent, 1)))
		value.SetMantExp(value.SetInt(mantissa), max(exponent, 1)-16383-(precision-1))
	}
	if top&0x8000 != 0 {
		value.Neg(value)
	}
	return value.Text('g', -1)
}

// pointer gives an address, with the string or the function that is there.
func (s *scope) pointer(target *entry, addr uint64) string {
	text := "0x" + strconv.FormatUint(addr, 16)
	switch {
	case addr == 0 || target == nil:
	case target.isChar():
		data := s.memory.upTo(addr, maxString+1)
		if len(data) == 0 {
			return text + " <" + errUnreadable.Error() + ">"
		}
		data, _, whole := bytes.Cut(data, []byte{0})
		return text + " " + quote(data, whole)
	case target.tag == dwarf.TagSubroutineType:
		if name := s.functionAt(addr); name != "" {
			return text + " <" + name + ">"
		}
	}
	return text
}

// quote marks a string that goes on, or may, with dots after the quotes.
func quote(data []byte, whole bool) string {
	if whole && len(data) <= maxString {
		return strconv.Quote(string(data))
	}
	return strconv.Quote(string(data[:min(len(data), maxString)])) + "..."
}
