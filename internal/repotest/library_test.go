package repotest

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func load(t *testing.T, pkg string) *types.Package {
	t.Helper()
	compiled := testprog.Must(t, exec.Command("go", "list", "-export", "-f", "{{.Export}}", module+pkg))
	open := func(string) (io.ReadCloser, error) { return os.Open(strings.TrimSpace(compiled)) }
	loaded, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(module + pkg)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

// leaks returns the exported declarations, fields and methods of a package that name an internal package.
func leaks(pkg *types.Package) (found []string) {
	check := func(object types.Object, typ types.Type) {
		if text := types.TypeString(typ, types.RelativeTo(pkg)); strings.Contains(text, "/internal/") {
			found = append(found, object.Name()+" "+text)
		}
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		check(object, types.Unalias(object.Type()))
		if _, isType := object.(*types.TypeName); !isType {
			continue
		}
		for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
			if method.Obj().Exported() {
				check(method.Obj(), method.Type())
			}
		}
		structure, isStruct := object.Type().Underlying().(*types.Struct)
		if !isStruct {
			check(object, object.Type().Underlying())
			continue
		}
		for field := range structure.Fields() {
			if field.Exported() {
				check(field, field.Type())
			}
		}
	}
	return found
}

func TestLibraryShowsNoInternalType(t *testing.T) {
	testprog.Slow(t)
	for _, pkg := range []string{"ptrace", "regs", "symbols", "unwind", "vmem"} {
		for _, leak := range leaks(load(t, pkg)) {
			t.Errorf("%s exports %s", pkg, leak)
		}
	}
	// The control: this package has internal types in its fields and in its methods.
	if found := leaks(load(t, "internal/lang")); len(found) < 2 {
		t.Errorf("internal/lang shows only %q", found)
	}
}
