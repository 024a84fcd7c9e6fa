// Package php puts the frames of PHP 8.1 to 8.5 among the native ones.
//
// The engine's variables, executor_globals, point to the innermost frame, a zend_execute_data, and each frame
// to its caller, to its function and to the instruction that it is at, which has the line. A function has its
// name, its class and its file; a built-in one has a frame too, and the address of its native code. In a
// thread-safe build each thread has such variables, in a block that TSRM keeps in a table.
//
// Natively, execute_ex runs frames until it leaves one that is flagged TOP, so those flags and the activations
// of execute_ex are paired by counting. OPcache's JIT makes code that execute_ex jumps to, and that runs in
// its native frame. A fiber has a native stack of its own, and its outermost frame links to whoever resumed it.
//
// Little lasts in PHP. A closure has its own copy of its function, an included file's code is freed when it
// returns, everything else is at the end of the request, and the next one gets the same addresses. So frames
// are named while the thread is held, but for the functions that are known to last: see [reader].
package php

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A runtime is the PHP of one process.
type runtime struct {
	lang.Base
	*layout
	process *lang.Process
	image   *symbols.Image
	natives *nativeCode
	now     remote.Reader
	threads threadList
	sapi    string // the name of the server API, such as "cli"; empty until PHP has set it

	reader   reader
	held     heldThread
	requests lang.Cache[int, *requestSight]
	stepper  stepper
	scopes   map[uint64]*interp.Scope // of the last capture, by frame

	// These are reused from sample to sample.
	loops       []int
	activations []interp.Activation
}

// A build is what a file says of itself.
type build struct {
	series     series
	threadSafe bool
}

// Detect returns the process's PHP, or nil if it has none that we can read.
func Detect(p *lang.Process) lang.Runtime {
	image := interp.Find(p.Space, namedPHP, "zend_execute")
	if image == nil {
		return nil
	}
	b := lang.OfFile(p, image.Module, func() build { return buildOf(p.Space.Map(), image) })
	l, err := chooseLayout(b.series, p.Arch)
	if err != nil {
		p.Unread(image, err.Error()+": only its native frames are shown")
		return nil
	}
	r := &runtime{layout: l, process: p, image: image, now: remote.New(p.Memory, p.Arch)}
	r.natives = lang.OfFile(p, image.Module, func() *nativeCode { return newNativeCode(image) })
	r.threads = threadList{runtime: r, threadSafe: b.threadSafe}
	r.stepper.runtime = r
	r.natives.Quiet(p)
	r.reader = newReader(l, p)
	return r
}

// namedPHP knows the library of Apache's module, and the program.
func namedPHP(file string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(path.Base(file), "lib"), "mod_")
	return strings.HasPrefix(name, "php") || strings.HasPrefix(name, "lsphp")
}

// buildOf searches a file's constants for the ID with which each built-in extension says what it was built for.
func buildOf(mappings vmem.Map, image *symbols.Image) build {
	id := regexp.MustCompile(`^API(20\d{6}),(NTS|TS)[,\x00]`)
	for _, m := range slices.Backward(mappings) { // constants come after code
		if m.Start < image.Start || m.Start >= image.End || m.Perm&vmem.Write != 0 {
			continue
		}
		data := image.Bytes(m.Start - image.Bias)
		data = data[:min(uint64(len(data)), m.End-m.Start)]
		for at := bytes.Index(data, []byte("API20")); at >= 0; at = bytes.Index(data, []byte("API20")) {
			if match := id.FindSubmatch(data[at:min(at+32, len(data))]); match != nil {
				number, _ := strconv.Atoi(string(match[1]))
				return build{series(number), string(match[2]) == "TS"}
			}
			data = data[at+1:]
		}
	}
	return build{}
}

func chooseLayout(s series, arch *regs.Arch) (*layout, error) {
	const known = "fpstack reads PHP 8.1 to 8.5"
	switch {
	case s == 0:
		return nil, errors.New("this PHP does not give its version, and " + known)
	case s < v8_1:
		return nil, errors.New("this PHP is older than 8.1, and " + known)
	case s > v8_5:
		return nil, errors.New("this PHP is newer than 8.5, and " + known)
	case layouts[s] == nil:
		return nil, fmt.Errorf("this PHP is a development version (API %d), and fpstack reads releases", s)
	case arch.WordSize != 8:
		return nil, errors.New("this PHP is a 32-bit build, and fpstack reads 64-bit ones")
	}
	return layouts[s], nil
}

// address returns where an exported symbol is, or 0.
func (r *runtime) address(name string) uint64 { return interp.Exported(r.process.Space, r.image, name) }

// learnSAPI reads the name of the server API, which says how long a request's functions last.
func (r *runtime) learnSAPI() {
	if r.sapi != "" {
		return
	}
	if name, ok := r.now.Follow(r.address("sapi_module"), 0); ok {
		r.sapi, _ = r.now.CString(name, 32)
		r.reader.oneRequest = r.sapi == "cli" && !r.threads.threadSafe
	}
}
