package flame

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/report/calls"
)

func TestHeadline(t *testing.T) {
	long := strings.Repeat("std::pair<int, (anonymous namespace)::T>, ", 3) + "int"
	for name, want := range map[string]string{
		"std::map<int, int>::at(int)":                            "std::map<int, int>::at(int)",
		"void ns::Table<" + long + ">::insert<int>(int&&) const": "void ns::Table<…>::insert<…>(…) const",
		"(anonymous namespace)::operator<<(" + long + ") (a.cc)": "(anonymous namespace)::operator<<(…) (a.cc)",
		"Less<" + long + ">::operator()(int)":                    "Less<…>::operator()(…)",
	} {
		if got := headline(name); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNames(t *testing.T) {
	for _, test := range []struct{ name, file, brief, group string }{
		{"go/printer.(*printer).expr0", "nodes.go", "expr0", "go/printer"},
		{"example.org/x/y.Map[a/b.T].func1.2", "y.go", "Map[a/b.T].func1.2", "example.org/x/y"},
		{"main.run (main.go:7)", "main.go", "run (main.go:7)", "main"},
		{"std::vector<a::b>::push_back", "vector", "push_back", "app"},
		{"get.<locals>.<genexpr> (views.py)", "views.py", "<genexpr> (views.py)", "app"},
		{"parse.isra.0", "parse.c", "parse.isra.0", "app"},
		{"python3.11d+0x1200", "", "python3.11d+0x1200", "app"},
	} {
		f := &calls.Function{Name: test.name, File: test.file, Module: "/bin/app"}
		if brief(f) != test.brief || group(f) != test.group {
			t.Errorf("%s: brief %q, group %q", test.name, brief(f), group(f))
		}
	}
}
