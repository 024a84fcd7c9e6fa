package syscalls

import (
	"testing"

	"github.com/fpstack/fpstack/regs"
)

func TestArity(t *testing.T) {
	for name, want := range map[string][2]int{
		"read": {3, 3}, "pread64": {4, 5}, "fadvise64": {4, 5}, "fallocate": {4, 6}, "mmap": {6, 1}, "getdents64": {3, 3}, "futex": {6, 6},
	} {
		if got := [2]int{Arity(regs.AMD64, name), Arity(regs.I386, name)}; got != want {
			t.Errorf("%s takes %v on amd64 and 386, want %v", name, got, want)
		}
	}
	for name, want := range map[string]int{"getuid32": 0, "fcntl64": 3, "statfs64": 3, "ppoll_time64": 5, "clock_gettime64": 2, "fadvise64_64": 6, "mmap2": 6} {
		if got := Arity(regs.I386, name); got != want {
			t.Errorf("%s takes %d, want %d", name, got, want)
		}
	}
}
