package diagnose_test

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A crashCase has patterns for a crash, and for the functions of the thread that took it.
type crashCase struct {
	scene, crash, functions string
	onlyOn                  string // an architecture
}

const (
	null     = `null pointer dereference\|0x8\|null plus 8\|`
	overflow = `stack overflow\|0x\w+\|the stack guard, just below this thread's stack of `
)

var crashes = []crashCase{
	{scene: "null", crash: `SIGSEGV\|SEGV_MAPERR\|\|` + null, functions: `^poke null .*main`},
	{scene: "thread-null", crash: `SIGSEGV\|SEGV_MAPERR\|\|` + null, functions: `^poke null perform`},
	{scene: "null-call", crash: `SIGSEGV\|SEGV_MAPERR\|\|call through a null pointer\|0x0\|null\|`, functions: ` call null_call `},
	{scene: "read-only", crash: `SIGSEGV\|SEGV_ACCERR\|\|write to read-only memory\|0x\w+\|motto in /.*/crash, mapped read-only \(r-.p\)\|`},
	{scene: "protected", crash: `SIGSEGV\|SEGV_ACCERR\|\|access to protected memory\|0x\w+\|anonymous memory at 0x\w+, mapped with no access \(---p\)\|`},
	{scene: "not-code", crash: `SIGSEGV\|SEGV_ACCERR\|\|jump to memory that is not executable\|0x\w+\|anonymous .*\|`},
	{scene: "wild", crash: `SIGSEGV\|SEGV_MAPERR\|\|access to unmapped memory\|0x12345000\|unmapped, and far from any mapping\|`},
	{scene: "past-file", crash: `SIGBUS\|BUS_ADRERR\|\|missing page of a mapped file\|0x\w+\|.*/memfd:empty.*\|`},
	{scene: "trap", crash: `SIGILL\|ILL_ILLOPN\|\|illegal instruction\|<nil>\|\|`, functions: `^trap`, onlyOn: "amd64"},
	{scene: "divide", crash: `SIGFPE\|FPE_INTDIV\|\|integer division error\|<nil>\|.*\|`, functions: `^divide`, onlyOn: "amd64"},
	{scene: "abort", crash: `SIGABRT\|SI_TKILL\|\|abort\|<nil>\|\|`},
	{scene: "assert", crash: "SIGABRT\\|SI_TKILL\\|\\|failed assertion\\|<nil>\\|\\|.*Assertion `zero == 42' failed.", functions: ` failed_assert `},
	{scene: "double-free", crash: `SIGABRT\|SI_TKILL\|\|abort\|<nil>\|\|free\(\): double free.*`, functions: ` double_free `},
	{scene: "raised", crash: `SIGSEGV\|SI_TKILL\|\|\|<nil>\|raised by the process itself\|`},
	{scene: "overflow", crash: `SIGSEGV\|SEGV_MAPERR\|\|` + overflow + `.*`, functions: `ping pong ping overflow .*main`},
	{scene: "thread-overflow", crash: `SIGSEGV\|SEGV_\w+\|\|` + overflow + `.*`, functions: `ping pong ping overflow perform`},
	{scene: "huge-frame", crash: `SIGSEGV\|SEGV_MAPERR\|\|stack overflow\|0x\w+\|6\d.* MiB below this thread's stack .*`, functions: `huge_frame`},
	{scene: "handler-overflow", crash: `SIGSEGV\|\w+\|\|stack overflow\|.*`, functions: `ping overflow handler_overflow`},
	{scene: "reraised", crash: `SIGSEGV\|SI_TKILL\|SIGSEGV\|` + null, functions: ` raise_again .* poke reraised `, onlyOn: "amd64"},
	{scene: "aborted", crash: `SIGABRT\|SI_TKILL\|SIGSEGV\|` + overflow + `.*`, functions: ` give_up .* overflow aborted`, onlyOn: "amd64"},
	{scene: "alarmed", crash: `SIGABRT\|SI_TKILL\|\|abort\|<nil>\|\|`, functions: ` give_up .* alarmed`},
}

// smallStack keeps the overflows quick.
func smallStack(command ...string) []string {
	return append([]string{"/bin/sh", "-c", `ulimit -s 256 && exec "$@"`, "sh"}, command...)
}

func (c crashCase) check(t *testing.T, p stack.Process) {
	t.Helper()
	if p.Crash == nil {
		t.Fatalf("no crash in %+v", p)
	}
	got := fmt.Sprintf("%s|%s|%s|%s|%v|%s|%s", p.Crash.Signal, p.Crash.Code, p.Crash.Handled, p.Crash.Cause, p.Crash.Address, p.Crash.Detail, p.Crash.Message)
	if !regexp.MustCompile("^" + c.crash + "$").MatchString(got) {
		t.Errorf("got  %s\nwant %s", got, c.crash)
	}
	thread := p.Threads[slices.IndexFunc(p.Threads, func(t stack.Thread) bool { return t.TID == p.Crash.TID })]
	if functions := testprog.Functions(thread.Frames); !regexp.MustCompile(c.functions).MatchString(functions) {
		t.Errorf("the stack is %.300s, not %s", functions, c.functions)
	}
}

func TestEveryKindOfCrash(t *testing.T) {
	for _, c := range crashes {
		if c.onlyOn != "" && c.onlyOn != runtime.GOARCH {
			continue
		}
		t.Run(c.scene, func(t *testing.T) {
			t.Parallel()
			c.check(t, testprog.Dump(t, "--no-lines", coretest.Crash(t, smallStack(glibc(t, "crash"), c.scene)...)))
		})
	}
}

func TestUncaughtException(t *testing.T) {
	t.Parallel()
	c := crashCase{crash: `SIGABRT\|SI_TKILL\|\|uncaught C\+\+ exception\|<nil>\|\|`, functions: `__cxa_throw main`}
	c.check(t, testprog.Dump(t, "--no-lines", coretest.Crash(t, cxx(t), "throw")))
}
