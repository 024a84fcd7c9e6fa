package probe

import (
	"slices"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/regs"
)

// Compile returns what the handler in a process is to do at a point. Its tests turn away only hits that the
// probe's filters would, but not all of those: text, memory and names are left to [Probe.Passes].
func (p *Point) Compile(arch *regs.Arch, bias uint64) handler.Site {
	site := handler.Site{Flags: handler.Hit, Size: handler.NoReg, Count: handler.NoReg, Freed: handler.NoReg}
	site.Tests = p.compileFilters(arch, false)
	for i := range p.args {
		if a := &p.args[i]; !a.atReturn() {
			site.Reads = p.appendReads(site.Reads, a, arch, bias)
		} else if len(a.loads) > 0 || a.format == Text {
			site.Flags |= handler.WaitReturn
		}
	}
	if p.Go {
		site.Flags |= handler.Go
	}
	if p.Within || p.Go && arch == regs.I386 { // the goroutine may be in no register
		site.Flags |= handler.Wait
	}
	if p.Returns() {
		site.Flags |= handler.Entry
	}
	if p.Probe.FiltersReturns() {
		site.Flags |= handler.LateStack
		site.ReturnTests = p.compileFilters(arch, true)
	}
	if p.Allocator != nil {
		p.Allocator.compile(&site, arch)
	}
	return site
}

// operandOf returns where an argument starts from.
func (p *Point) operandOf(a *arg, arch *regs.Arch) operand {
	o := operand{index: regs.None, size: arch.WordSize}
	switch a.from {
	case fromPosition:
		return p.operands[a.position-1]
	case fromRegister:
		o.base, _ = register(arch, a.register)
	case fromResult:
		o.base, o.format = arch.Result, Signed
	case fromDuration:
		o.base, o.format = handler.Duration, Unsigned
	}
	return o
}

func (p *Point) appendReads(reads []handler.Read, a *arg, arch *regs.Arch, bias uint64) []handler.Read {
	o := p.operandOf(a, arch)
	next := handler.Read{Offset: o.offset, Base: handler.NoReg, Index: handler.NoReg, Scale: uint8(o.scale)}
	if o.biased {
		next.Offset += bias
	}
	if o.base == arch.PC {
		next.Offset += bias + p.Addr
	} else if o.base < arch.PC {
		next.Base = uint8(o.base)
	}
	if o.index < arch.PC {
		next.Index = uint8(o.index)
	}
	read := func(size int) {
		next.Size = uint8(size)
		reads, next = append(reads, next), handler.Read{Base: handler.Chained, Index: handler.NoReg}
	}
	if o.memory {
		read(o.size)
	}
	for i, offset := range a.loads {
		next.Offset += uint64(offset)
		switch last := i == len(a.loads)-1; {
		case last && a.format == Text:
		case last && a.size != 0:
			read(a.size)
		default:
			read(arch.WordSize)
		}
	}
	if a.format == Text {
		read(0)
	}
	return reads
}

// compileFilters multiplies the filters out into groups, of which one must hold. None means that all pass.
func (p *Point) compileFilters(arch *regs.Arch, atReturn bool) (tests []handler.Test) {
	const mostGroups = 32
	groups := [][]handler.Test{nil}
	for _, f := range p.Probe.filters {
		if len(groups)*len(f.anyOf) > mostGroups {
			continue
		}
		var product [][]handler.Test
		for _, allOf := range f.anyOf {
			var more []handler.Test
			for _, c := range allOf {
				if test, known := p.compileComparison(&c, arch, atReturn); known {
					more = append(more, test)
				}
			}
			for _, group := range groups {
				product = append(product, slices.Concat(group, more))
			}
		}
		groups = product
	}
	for _, group := range groups {
		if len(group) == 0 {
			return nil
		}
		tests = append(tests, group...)
		tests[len(tests)-1].Last = true
	}
	return tests
}

// compileComparison reports false unless the value is an integer in a register.
func (p *Point) compileComparison(c *comparison, arch *regs.Arch, atReturn bool) (test handler.Test, known bool) {
	i := slices.IndexFunc(p.args, func(a arg) bool { return a.name == c.name })
	if i < 0 || p.args[i].atReturn() != atReturn || len(p.args[i].loads) > 0 || p.args[i].format == Text {
		return test, false
	}
	a := &p.args[i]
	o := p.operandOf(a, arch)
	if o.memory || o.offset != 0 || o.biased || o.index != regs.None || o.format > Signed || o.base >= arch.PC && a.from != fromDuration {
		return test, false
	}
	size, signed := o.size, o.format == Signed || o.format == Hex && a.format == Signed
	if a.size != 0 && a.size <= size {
		size, signed = a.size, a.format == Signed
	} else if a.size != 0 && signed && a.format != Signed {
		return test, false
	}
	test = c.asRange(size, signed)
	test.Reg = uint8(o.base)
	return test, true
}

// asRange gives the values of a size that pass, as a range that may wrap around.
func (c *comparison) asRange(size int, signed bool) handler.Test {
	mask := ^uint64(0) >> (64 - 8*size)
	never, always := handler.Test{Low: 1, Mask: mask}, handler.Test{Mask: mask}
	format, lowest := Unsigned, uint64(0)
	if signed {
		format, lowest = Signed, mask/2+1
	}
	if c.operator == "&" {
		bits := c.number.Bits & mask
		if signed && c.number.Bits&^mask != 0 {
			bits |= lowest // the sign fills the rest
		}
		return handler.Test{Bits: bits, Low: 1, Mask: mask, Span: mask - 1}
	}
	holds := func(value uint64) bool { return c.holds(Value{Format: format, Bits: extend(value, size, format)}) }
	constant, highest := c.number.Bits&mask, (lowest-1)&mask
	between := func(low, high uint64) handler.Test {
		return handler.Test{Bits: mask, Low: low & mask, Mask: mask, Span: (high - low) & mask}
	}
	// The answer can change only at the constant, and where the values wrap around.
	switch first, at, last := holds(lowest), holds(constant), holds(highest); {
	case first && at && last:
		return always
	case !first && !at && !last:
		return never
	case c.operator == "==":
		return between(constant, constant)
	case c.operator == "!=":
		return between(constant+1, constant-1)
	case first && at:
		return between(lowest, constant)
	case first:
		return between(lowest, constant-1)
	case at:
		return between(constant, highest)
	}
	return between(constant+1, highest)
}
