package x86

// EndsInCall tries each length that a call can have, as x86 cannot be decoded backward.
func EndsInCall(code []byte) bool {
	if len(code) >= 5 && code[len(code)-5] == 0xe8 {
		return true
	}
	for length := 2; length <= min(7, len(code)); length++ {
		call := code[len(code)-length:]
		if call[0] == 0xff && call[1]>>3&7 == 2 && operandLength(call[1:]) == length-1 {
			return true
		}
	}
	return false
}

// operandLength measures a ModRM byte with its SIB byte and displacement.
func operandLength(operand []byte) int {
	mode, base, length := operand[0]>>6, operand[0]&7, 1
	if mode != 3 && base == 4 {
		if length++; len(operand) > 1 {
			base = operand[1] & 7
		}
	}
	switch {
	case mode == 1:
		return length + 1
	case mode == 2, mode == 0 && base == 5:
		return length + 4
	}
	return length
}
