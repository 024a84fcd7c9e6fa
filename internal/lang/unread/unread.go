// Package unread recognises the runtimes that fpstack does not read, so that
// a stack with none of the program's own functions comes with the reason.
package unread

import (
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/symbols"
)

// A language is known by what its runtime exports.
type language struct {
	file string // how the name of its file starts, after any "lib"
	// marks are functions of which it exports at least one.
	marks []string
	// embeds says that programs may have it and seldom use it. The line is then given only for a stack that is in it.
	embeds bool
	line   string
}

var languages = [...]language{
	{
		file: "perl", marks: []string{"Perl_runops_standard", "Perl_runops_debug"}, embeds: true,
		line: "it runs Perl, which fpstack does not read: the interpreter's native frames are shown, and not the script's",
	},
	{
		file: "lua", marks: []string{"lua_pcallk", "lua_pcall", "lua_cpcall", "lua_callk", "lua_call", "lua_resume"}, embeds: true,
		line: "it runs Lua, which fpstack does not read: the interpreter's native frames are shown, and not the script's",
	},
	{
		file: "coreclr", marks: []string{"coreclr_initialize"},
		line: "it runs .NET, which fpstack does not read: its methods have names only if it was started with DOTNET_PerfMapEnabled=1",
	},
	{
		file: "beam", marks: []string{"enif_alloc"},
		line: "it runs Erlang's BEAM, which fpstack does not read: its schedulers are shown, and not its processes",
	},
}

// An interpreter is a language's runtime in one process.
type interpreter struct {
	*language
	image *symbols.Image
	marks []symbols.Symbol
}

type runtime struct {
	lang.Base
	process *lang.Process
	silent  []interpreter // those that no stack has been in yet
}

// Detect implements [lang.Detector].
func Detect(p *lang.Process) lang.Runtime {
	r := &runtime{process: p}
	found := false
	for i := range languages {
		in := interpreter{language: &languages[i]}
		in.image = interp.Find(p.Space, in.named, in.language.marks...)
		if in.image == nil {
			continue
		}
		found = true
		for _, name := range in.language.marks {
			if symbol, ok := in.image.Exported(name); ok {
				in.marks = append(in.marks, symbol)
			}
		}
		if in.embeds {
			r.silent = append(r.silent, in)
		} else {
			r.tell(in)
		}
	}
	if !found {
		return nil
	}
	return r
}

func (l *language) named(file string) bool {
	return strings.HasPrefix(strings.TrimPrefix(path.Base(file), "lib"), l.file)
}

func (r *runtime) tell(in interpreter) {
	if in.named(in.image.Path) {
		r.process.Unread(in.image, in.line)
	} else {
		r.process.Warn(in.line) // the file is an application, whose debug information would help
	}
}

// Frames implements [lang.Runtime].
func (r *runtime) Frames(t *lang.Thread) {
	for i, in := range r.silent {
		if in.runs(t.Frames) {
			r.tell(in)
			r.silent = append(r.silent[:i], r.silent[i+1:]...)
			return
		}
	}
}

func (in *interpreter) runs(frames []lang.Frame) bool {
	for i := range frames {
		f := &frames[i]
		if f.Image == nil || f.Image.Module != in.image.Module {
			continue
		}
		if in.named(f.Image.Path) {
			return true
		}
		for _, mark := range in.marks {
			if f.Address()-f.Image.Bias-mark.Addr < mark.Size {
				return true
			}
		}
	}
	return false
}
