package cfi

import "testing"

func TestSigningOfTheReturnAddressIsPassedOver(t *testing.T) {
	// Taken for an instruction, the last operand of the third would be an unknown one.
	for _, program := range []string{"\x2d", "\x2c", "\x2b\x02\x3f"} {
		if !isSound(program) {
			t.Errorf("%x counts as damaged", program)
		}
	}
}
