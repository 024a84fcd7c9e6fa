#include "textflag.h"

// The fields of the variable "inherited" in fork.go. If a Go release renames
// these, the link fails, which is better than a command with other signals.
DATA ·inherited+0(SB)/8, $runtime·fwdSig(SB)
DATA ·inherited+8(SB)/8, $runtime·initSigmask(SB)
GLOBL ·inherited(SB), NOPTR, $16
