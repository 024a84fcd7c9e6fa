package hotspot

import "github.com/fpstack/fpstack/internal/remote"

// An InstanceKlass lists its fields in an array of FieldInfo up to JDK 20, and in a compressed stream since.
type fieldInfoLayout struct {
	array, count, stream field
	vmSymbols            field // static: the names of the fields that the VM adds
}

func (l *fieldInfoLayout) read(v *vmStructs) {
	l.stream, l.vmSymbols = v.optional("InstanceKlass::_fieldinfo_stream"), v.optional("Symbol::_vm_symbols[0]")
	if !l.stream.exists() {
		l.array, l.count = v.field("InstanceKlass::_fields"), v.field("InstanceKlass::_java_fields_count")
	}
}

// arrayData is where the elements of the VM's own Array of small numbers begin, after its length.
const arrayData = 4

// fieldOffset returns where a field that k declares is: in an instance or, if it is static, in the class's mirror.
func (v *vm) fieldOffset(k *klass, name string) (uint64, bool) {
	if k == nil {
		return 0, false
	}
	if k.fields == nil {
		k.fields = map[string]uint64{}
		pool, ok := v.layout.klass.constants.read(v.memory.Reader, k.addr)
		if ok && v.layout.klass.fields.stream.exists() {
			v.readFieldStream(k, pool)
		} else if ok {
			v.readFieldArray(k, pool)
		}
	}
	offset, ok := k.fields[name]
	return offset, ok
}

func (v *vm) readFieldArray(k *klass, pool uint64) {
	const size, nameAt, offsetAt, tagBits = 12, 2, 8, 2
	l := &v.layout.klass.fields
	array, hasArray := l.array.read(v.memory.Reader, k.addr)
	count, hasCount := l.count.read(v.memory.Reader, k.addr)
	if !hasArray || !hasCount {
		return
	}
	for data := v.memory.Prefix(array+arrayData, uint64(uint16(count))*size); len(data) >= size; data = data[size:] {
		info := remote.Struct{Data: data}
		if name, ok := v.poolSymbol(pool, info.Uint(nameAt, 2)); ok {
			k.fields[name] = info.Uint(offsetAt, 4) >> tagBits
		}
	}
}

func (v *vm) readFieldStream(k *klass, pool uint64) {
	const longest = 1 << 20
	const initialized, injected, generic, contended = 1 << 0, 1 << 1, 1 << 2, 1 << 4
	l := &v.layout.klass.fields
	array, hasArray := l.stream.read(v.memory.Reader, k.addr)
	length, hasLength := v.memory.Uint32(array)
	if !hasArray || !hasLength {
		return
	}
	s := v.streamAt(array+arrayData, min(uint64(length), longest))
	for count := s.next() + s.next(); count > 0; count-- {
		index := uint64(s.next())
		s.next() // signature
		offset := uint64(s.next())
		s.next() // access flags
		flags := s.next()
		for _, optional := range [...]uint32{initialized, generic, contended} {
			if flags&optional != 0 {
				s.next()
			}
		}
		if s.failed {
			return
		}
		name, ok := v.poolSymbol(pool, index)
		if flags&injected != 0 {
			symbol, _ := v.memory.Word(v.libjvm.Bias + l.vmSymbols.offset + index*word) // there is no Symbol at zero
			name, ok = v.symbol(symbol)
		}
		if ok {
			k.fields[name] = offset
		}
	}
}
