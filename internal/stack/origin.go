package stack

import (
	"path"
	"slices"
	"strings"
)

// This file tells from a frame's paths and name whose code it is. It goes by those alone, and not by what
// a runtime knew, so that it holds for a saved profile too, whichever release or tool wrote it.

// Where installers and runtimes keep code that is not the program's own.
var (
	libraryDirs = []string{
		"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/node_modules/", "/gems/", "/lib/ruby/",
		"/vendor/", "/third_party/", "/pkg/mod/", "/.cargo/registry/", "/rustc/", "/rustlib/", "/include/c++/", "/usr/include/",
	}
	builtInScripts   = []string{"node:", "<frozen ", "<internal:"}
	sharedObjectDirs = []string{"/lib/", "/lib32/", "/lib64/", "/usr/lib/", "/usr/lib32/", "/usr/lib64/", "/usr/local/lib/", "/nix/store/"}
	// runtimeFiles are known wherever they are, by their names without version and ending.
	runtimeFiles = []string{
		"python", "libpython", "uwsgi", "node", "nodejs", "libnode", "libuv", "ruby", "libruby", "php", "php-fpm", "php-cgi", "libphp",
		"java", "libjvm", "libjava", "libjli", "libnio", "libc", "libm", "ld-linux-x", "ld-linux-aarch", "ld-musl-x", "ld-musl-aarch",
		"libstdc++", "libc++", "libgcc_s", "libssl", "libcrypto", "libz", "[vdso]",
	}
	libraryNames = []string{
		"std::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "__gnu_cxx::", "__libc_", "__Pyx_", "_dl_", "pthread_",
		"java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.",
	}
	entryPoints      = []string{"_start", "clone", "clone3", "start_thread"}
	standardPackages = strings.Fields(`archive bufio bytes cmp compress container context crypto database debug embed encoding errors
		expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime slices
		sort strconv strings sync syscall testing text time unicode unique vendor weak`)
)

// IsScript reports whether the frame is of source code that a runtime loaded, and so of no ELF file.
func (f *Frame) IsScript() bool { return f.Module == "" && f.File != "" }

// IsLibrary reports whether the frame is a runtime's or a library's, and not the program's own.
func (f *Frame) IsLibrary() bool {
	name := f.Label()
	if f.Module == "" && f.File == "" && f.Lang != "" && f.Lang != JIT {
		return true // a runtime's built-in function
	}
	if pkg := Package(name, f.File); pkg != "" {
		first, _, _ := strings.Cut(pkg, "/")
		return slices.Contains(standardPackages, first) || strings.Contains(f.File, "@v") || IsLibraryPath(f.File)
	}
	// In a dump, a script's frame has the module of the interpreter that runs it.
	interpreted := f.File != "" && slices.Contains([]string{Python, JavaScript, Ruby, PHP, Java}, f.Lang)
	return !interpreted && IsLibraryPath(f.Module) || IsLibraryPath(f.File) || hasPrefix(name, libraryNames) || slices.Contains(entryPoints, name)
}

// IsLibraryPath reports whether a module or a source file is a runtime's or a library's.
func IsLibraryPath(file string) bool {
	name := path.Base(file)
	stem := name
	if end := strings.IndexAny(name, ".0123456789"); end > 0 {
		stem = name[:end]
	}
	switch {
	case hasPrefix(file, builtInScripts), slices.ContainsFunc(libraryDirs, func(dir string) bool { return strings.Contains("/"+file, dir) }):
		return true
	case isSharedObject(name):
		return hasPrefix(file, sharedObjectDirs) || slices.Contains(runtimeFiles, stem)
	}
	return strings.Trim(name[len(stem):], ".0123456789dt") == "" && slices.Contains(runtimeFiles, stem)
}

// IsExecutable reports whether a module's path is that of a program, and not of a shared object.
func IsExecutable(module string) bool {
	return strings.HasPrefix(module, "/") && !isSharedObject(path.Base(module))
}

func isSharedObject(name string) bool {
	return strings.HasSuffix(name, ".so") || strings.Contains(name, ".so.")
}

func hasPrefix(s string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// Package returns the Go package of a function, or "" if its file is not Go's. It stands
// for the module in a report, since a whole Go program is one module.
func Package(function, file string) string {
	if !strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, ".s") {
		return ""
	}
	name, _, _ := strings.Cut(function, "[")
	name, _, _ = strings.Cut(name, " ")
	slash := strings.LastIndexByte(name, '/') + 1
	last, _, qualified := strings.Cut(name[slash:], ".")
	switch {
	case qualified:
		return name[:slash] + last
	case strings.Contains(file, "runtime/"), strings.Contains(file, "internal/bytealg/"): // their assembly has bare names
		return "runtime"
	}
	return ""
}

// DefinesFunction reports whether the frame's file is sure to be the one that defines its function, so
// that the same name in another such file is another function. A line of compiled code may also come
// from a macro, a grammar or a fragment that the function includes.
func (f *Frame) DefinesFunction() bool {
	switch path.Ext(f.File) {
	case ".c", ".cc", ".cpp", ".cxx", ".C", ".m", ".mm":
		return true
	case ".h", ".hh", ".hpp":
		return f.Inlined
	}
	return f.IsScript()
}

// IsIndexFile reports whether a script has a name that says nothing without its directory's.
func IsIndexFile(file string) bool {
	name := path.Base(file)
	stem := strings.TrimSuffix(name, path.Ext(name))
	return stem == "__init__" || stem == "__main__" || stem == "index"
}
