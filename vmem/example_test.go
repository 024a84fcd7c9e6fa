package vmem_test

import (
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/vmem"
)

func ExampleMap_Find() {
	mappings := vmem.Map{
		{Start: 0x1000, End: 0x3000, Perm: vmem.Read | vmem.Exec, Path: "/srv/app"},
		{Start: 0x8000, End: 0x9000, Perm: vmem.Read | vmem.Write, Path: "[stack]"},
	}
	code := mappings.Find(0x2fff)
	fmt.Println(code.Path, code.Perm)
	fmt.Println(mappings.Find(0x3000))
	// Output:
	// /srv/app r-xp
	// <nil>
}

// A snapshot answers only for what was copied into it. Any io.ReaderAt can be its source, such as a ptrace.Process.
func ExampleSnapshot() {
	memory := strings.NewReader("0123456789")
	var snapshot vmem.Snapshot
	snapshot.Reset(64)
	snapshot.Copy(memory, 2, 5)
	fmt.Printf("%q %q\n", snapshot.Bytes(4), snapshot.Bytes(7))
	// Output: "456" ""
}
