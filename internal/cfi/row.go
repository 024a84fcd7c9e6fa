package cfi

import "github.com/fpstack/fpstack/regs"

// Columns is how many registers a Row describes: the integer ones.
const Columns = int(regs.ThreadPointer)

// FrameAddress is, as a Rule's base, the canonical frame address (CFA): the
// stack pointer that the caller had before the call.
const FrameAddress = regs.None - 1

// A Kind is the form of a Rule.
type Kind uint8

// The kinds of rule.
const (
	Unspecified Kind = iota // the calling convention decides
	Undefined               // lost; for the return address, there is no caller
	Value                   // Base + Offset
	Stored                  // in memory at Base + Offset
	ValueExpr               // the result of Expr
	StoredExpr              // in memory at the result of Expr
)

// A Rule says how to recover one value of the caller's.
type Rule struct {
	Kind   Kind
	Base   regs.Reg
	Offset int64
	Expr   []byte // a copy, so that a rule outlives its mapped file
}

// A Row says how to recover the caller's registers at one instruction.
type Row struct {
	CFA    Rule
	Regs   [Columns]Rule
	Return regs.Reg // the column that holds the return address
	Signal bool     // the caller was interrupted: it made no call
	Saved  uint64   // a bit for each register that has been Stored, in this row or an earlier one
}

// Call frame instructions (DW_CFA_*). The first three hold an operand in their low six bits.
const (
	opAdvanceLoc = 0x40
	opOffset     = 0x80
	opRestore    = 0xc0

	opNop              = 0x00
	opSetLoc           = 0x01
	opAdvanceLoc1      = 0x02
	opAdvanceLoc2      = 0x03
	opAdvanceLoc4      = 0x04
	opOffsetExtended   = 0x05
	opRestoreExtended  = 0x06
	opUndefined        = 0x07
	opSameValue        = 0x08
	opRegister         = 0x09
	opRememberState    = 0x0a
	opRestoreState     = 0x0b
	opDefCFA           = 0x0c
	opDefCFARegister   = 0x0d
	opDefCFAOffset     = 0x0e
	opDefCFAExpression = 0x0f
	opExpression       = 0x10
	opOffsetExtendedSF = 0x11
	opDefCFASF         = 0x12
	opDefCFAOffsetSF   = 0x13
	opValOffset        = 0x14
	opValOffsetSF      = 0x15
	opValExpression    = 0x16
	opSetRAState       = 0x2b
	opNegateRAStatePC  = 0x2c
	opNegateRAState    = 0x2d
	opArgsSize         = 0x2e
	opNegativeOffset   = 0x2f
)

const (
	maxRemembered = 32      // nested remember_state
	maxProgram    = 1 << 20 // bytes of instructions in one entry
)

// A machine runs call frame instructions.
type machine struct {
	cie          *cie
	loc          uint64
	row, initial Row
	remembered   []Row
}

// Row returns the rules in force at vaddr.
func (f *FDE) Row(vaddr uint64) (Row, error) {
	if f.cie.returnColumn >= uint64(Columns) {
		return Row{}, ErrDamaged
	}
	m := machine{cie: f.cie, loc: f.Start}
	m.row.Return, m.row.Signal = regs.Reg(f.cie.returnColumn), f.cie.signal
	ok := m.run(f.cie.program, vaddr)
	m.initial = m.row
	if !ok || !m.run(f.program, vaddr) || m.row.CFA.Kind == Unspecified {
		return Row{}, ErrDamaged
	}
	return m.row, nil
}

func (m *machine) run(r reader, until uint64) bool {
	if len(r.data) > maxProgram {
		return false
	}
	for len(r.data) > 0 && m.loc <= until {
		switch op := r.byte(); op &^ 0x3f {
		case opAdvanceLoc:
			m.loc += uint64(op&0x3f) * m.cie.codeFactor
		case opOffset:
			m.set(uint64(op&0x3f), m.fromCFA(Stored, int64(r.uleb())))
		case opRestore:
			m.restore(uint64(op & 0x3f))
		default:
			m.execute(op, &r)
		}
	}
	return !r.bad
}

func (m *machine) execute(op byte, r *reader) {
	cfa := &m.row.CFA
	switch op {
	case opNop:
	case opNegateRAState, opNegateRAStatePC: // the walker strips every return address of its signature
	case opSetRAState:
		r.uleb()
		r.sleb()
	case opArgsSize:
		r.uleb()
	case opSetLoc:
		m.loc = r.pointer(m.cie.encoding)
	case opAdvanceLoc1, opAdvanceLoc2, opAdvanceLoc4:
		m.loc += r.unsigned(1<<(op-opAdvanceLoc1)) * m.cie.codeFactor

	case opOffsetExtended:
		m.set(r.uleb(), m.fromCFA(Stored, int64(r.uleb())))
	case opOffsetExtendedSF:
		m.set(r.uleb(), m.fromCFA(Stored, r.sleb()))
	case opNegativeOffset:
		m.set(r.uleb(), m.fromCFA(Stored, -int64(r.uleb())))
	case opValOffset:
		m.set(r.uleb(), m.fromCFA(Value, int64(r.uleb())))
	case opValOffsetSF:
		m.set(r.uleb(), m.fromCFA(Value, r.sleb()))
	case opRestoreExtended:
		m.restore(r.uleb())
	case opUndefined:
		m.set(r.uleb(), Rule{Kind: Undefined})
	case opSameValue:
		column := r.uleb()
		m.set(column, Rule{Kind: Value, Base: register(column)})
	case opRegister:
		m.set(r.uleb(), Rule{Kind: Value, Base: register(r.uleb())})
	case opExpression:
		m.set(r.uleb(), Rule{Kind: StoredExpr, Expr: r.expression()})
	case opValExpression:
		m.set(r.uleb(), Rule{Kind: ValueExpr, Expr: r.expression()})

	case opRememberState:
		m.remembered = append(m.remembered, m.row)
		if len(m.remembered) > maxRemembered {
			r.fail()
		}
	case opRestoreState:
		if last := len(m.remembered) - 1; last >= 0 {
			m.row, m.remembered = m.remembered[last], m.remembered[:last]
		} else {
			r.fail()
		}

	case opDefCFA:
		*cfa = Rule{Kind: Value, Base: register(r.uleb()), Offset: int64(r.uleb())}
	case opDefCFASF:
		*cfa = Rule{Kind: Value, Base: register(r.uleb()), Offset: r.sleb() * m.cie.dataFactor}
	case opDefCFARegister:
		*cfa = Rule{Kind: Value, Base: register(r.uleb()), Offset: cfa.Offset}
	case opDefCFAOffset:
		cfa.Offset = int64(r.uleb())
	case opDefCFAOffsetSF:
		cfa.Offset = r.sleb() * m.cie.dataFactor
	case opDefCFAExpression:
		// Hand-written code goes back to a register without restating the offset.
		cfa.Kind, cfa.Expr = ValueExpr, r.expression()
	default:
		r.fail()
	}
}

func (m *machine) fromCFA(kind Kind, factored int64) Rule {
	return Rule{Kind: kind, Base: FrameAddress, Offset: factored * m.cie.dataFactor}
}

func (m *machine) set(column uint64, rule Rule) {
	if column < uint64(Columns) {
		m.row.Regs[column] = rule
		if rule.Kind == Stored {
			m.row.Saved |= 1 << column
		}
	}
}

func (m *machine) restore(column uint64) {
	if column < uint64(Columns) {
		m.row.Regs[column] = m.initial.Regs[column]
	}
}

func register(number uint64) regs.Reg {
	if number >= uint64(Columns) {
		return regs.None
	}
	return regs.Reg(number)
}
