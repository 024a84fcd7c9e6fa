package procfs

import (
	"os"
	"strings"
	"testing"
)

func TestStatWithAHostileName(t *testing.T) {
	text, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		t.Fatal(err)
	}
	const name = "a) Z 1 (\n"
	hostile := "1 (" + name + string(text[strings.LastIndexByte(string(text), ')'):])
	stat, err := ParseStat([]byte(hostile))
	if err != nil || stat.Name != name || stat.Dead() || stat.Parent != os.Getppid() || stat.Started == 0 {
		t.Errorf("%+v, %v", stat, err)
	}
}

func FuzzFiles(f *testing.F) {
	for _, name := range []string{"stat", "status", "maps", "schedstat", "syscall"} {
		text, _ := os.ReadFile("/proc/thread-self/" + name)
		f.Add(text[:min(len(text), 600)])
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = ParseStat(text)
		_, _ = ParseSyscall(text)
		_, _, _ = ParseSchedstat(text)
		_, _ = Status(text).Ints("Uid"), Status(text).Bit("SigCgt", 63)
		var end uint64
		for _, m := range ParseMaps(text) {
			if m.Start < end || m.End <= m.Start {
				t.Errorf("the mapping %+v is empty or out of order", m)
			}
			end = m.End
		}
	})
}
