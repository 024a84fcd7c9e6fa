package debuginfo

// A form is the encoding of an attribute's value.
type form uint16

const (
	formAddr          form = 0x01
	formBlock2        form = 0x03
	formBlock4        form = 0x04
	formData2         form = 0x05
	formData4         form = 0x06
	formData8         form = 0x07
	formString        form = 0x08
	formBlock         form = 0x09
	formBlock1        form = 0x0a
	formData1         form = 0x0b
	formFlag          form = 0x0c
	formSdata         form = 0x0d
	formStrp          form = 0x0e
	formUdata         form = 0x0f
	formRefAddr       form = 0x10
	formRef1          form = 0x11
	formRef2          form = 0x12
	formRef4          form = 0x13
	formRef8          form = 0x14
	formRefUdata      form = 0x15
	formIndirect      form = 0x16
	formSecOffset     form = 0x17
	formExprloc       form = 0x18
	formFlagPresent   form = 0x19
	formStrx          form = 0x1a
	formAddrx         form = 0x1b
	formRefSup4       form = 0x1c
	formStrpSup       form = 0x1d
	formData16        form = 0x1e
	formLineStrp      form = 0x1f
	formRefSig8       form = 0x20
	formImplicitConst form = 0x21
	formLoclistx      form = 0x22
	formRnglistx      form = 0x23
	formRefSup8       form = 0x24
	formStrx1         form = 0x25
	formStrx2         form = 0x26
	formStrx3         form = 0x27
	formStrx4         form = 0x28
	formAddrx1        form = 0x29
	formAddrx2        form = 0x2a
	formAddrx3        form = 0x2b
	formAddrx4        form = 0x2c
	formGNUAddrIndex  form = 0x1f01
	formGNUStrIndex   form = 0x1f02
	formGNURefAlt     form = 0x1f20
	formGNUStrpAlt    form = 0x1f21
	formLLVMAddrxPlus form = 0x2001
)

// A format is what the sizes of forms depend on.
type format struct {
	version, addressSize, offsetSize uint64
}

const variableSize = ^uint64(0)

func (f format) sizeOf(of form) uint64 {
	switch of {
	case formFlagPresent, formImplicitConst:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formData8, formRef8, formRefSup8, formRefSig8:
		return 8
	case formData16:
		return 16
	case formAddr:
		return f.addressSize
	case formStrp, formSecOffset, formStrpSup, formLineStrp, formGNURefAlt, formGNUStrpAlt:
		return f.offsetSize
	case formRefAddr:
		if f.version == 2 {
			return f.addressSize
		}
		return f.offsetSize
	}
	return variableSize
}

// read decodes a value, but does not follow it. The caller sets its unit.
func (f format) read(c *cursor, of form) Value {
	if of == formIndirect {
		of = form(c.unsigned())
	}
	v := Value{form: of}
	switch of {
	case formFlagPresent:
		v.number = 1
	case formSdata:
		v.number = uint64(c.signed())
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx, formGNUAddrIndex, formGNUStrIndex:
		v.number = c.unsigned()
	case formLLVMAddrxPlus:
		v.number, v.data = c.unsigned(), c.bytes(4)
	case formString:
		v.data = c.string()
	case formBlock, formExprloc:
		v.data = c.bytes(c.unsigned())
	case formBlock1:
		v.data = c.bytes(c.fixed(1))
	case formBlock2:
		v.data = c.bytes(c.fixed(2))
	case formBlock4:
		v.data = c.bytes(c.fixed(4))
	case formData16:
		v.data = c.bytes(16)
	default:
		v.number = c.fixed(f.sizeOf(of)) // an unknown form fails the cursor
	}
	if c.failed {
		return Value{}
	}
	return v
}
