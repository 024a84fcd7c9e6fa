package python

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// A file is what is known of an interpreter's executable or library, whichever process has it.
type file struct {
	err     error // why it cannot be read; if so, the rest is empty
	layout  *layout
	natives *nativeCode

	root, codeType, textType, bytesType symbols.Symbol
}

func readFile(image *symbols.Image, arch *regs.Arch) *file {
	f := &file{}
	if fault := elfview.Guard(func() { f.layout, f.err = layoutOf(image, arch) }); fault != nil {
		f.err = fault
	}
	if f.err != nil {
		return f
	}
	f.root, _ = image.Lookup("_PyRuntime")
	f.codeType, _ = image.Lookup("PyCode_Type")
	f.textType, _ = image.Lookup("PyUnicode_Type")
	f.bytesType, _ = image.Lookup("PyBytes_Type")
	f.natives = newNativeCode(image)
	if min(f.root.Addr, f.codeType.Addr, f.textType.Addr, f.bytesType.Addr, f.natives.loop.Size) == 0 {
		f.err = fmt.Errorf("this Python %v does not export the interpreter's symbols", f.layout.version)
	}
	return f
}

func layoutOf(image *symbols.Image, arch *regs.Arch) (*layout, error) {
	content := func(name string) []byte {
		if symbol, ok := image.Lookup(name); ok {
			return image.Bytes(symbol.Addr)
		}
		return nil
	}
	var v version
	// Py_Version came with 3.11. Before it, a function that each series added tells them apart.
	switch hex := content("Py_Version"); {
	case len(hex) >= 4:
		v = version(binary.LittleEndian.Uint32(hex))
	case defines(image, "PyIter_Send"):
		v = v3_10
	case defines(image, "PyCMethod_New"):
		v = v3_9
	case !defines(image, "Py_GetVersion"):
		return nil, errors.New("this program has Python linked in, but neither exports nor keeps its symbols")
	}
	return chooseLayout(v, arch, content("_PyRuntime"))
}

// chooseLayout takes the version, which is 0 before 3.9, and the initial content of _PyRuntime.
func chooseLayout(v version, arch *regs.Arch, root []byte) (*layout, error) {
	const known = "fpstack reads CPython 3.9 to 3.15"
	switch {
	case v == 0:
		return nil, fmt.Errorf("this Python is older than 3.9, and %s", known)
	case arch.WordSize != 8:
		return nil, fmt.Errorf("this Python %v is a 32-bit build, and fpstack reads 64-bit ones", v)
	case v.early():
		return nil, fmt.Errorf("this Python %v is an alpha or a beta, and fpstack reads releases", v)
	}
	if l := fixedLayout(v); l != nil {
		return l, nil
	}
	if _, ok := publishedGroups(v); !ok {
		return nil, fmt.Errorf("this is Python %v, and %s", v, known)
	}
	if l := publishedLayout(v, root); l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("the debug offsets of this Python %v are damaged", v)
}
