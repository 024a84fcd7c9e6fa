package rootfs

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNothingLeadsOutOfTheRoot(t *testing.T) {
	outer := t.TempDir()
	top := filepath.Join(outer, "root")
	if err := errors.Join(
		os.MkdirAll(top+"/dir/sub", 0o755),
		os.WriteFile(outer+"/file", []byte("outside"), 0o644),
		os.WriteFile(top+"/file", []byte("inside"), 0o644),
		os.WriteFile(top+"/dir/file", []byte("deeper"), 0o644),
		os.Symlink("/file", top+"/dir/absolute"),
		os.Symlink("../../file", top+"/dir/climbs"),
		os.Symlink("dir/sub", top+"/down"),
		os.Symlink(outer+"/file", top+"/out"),
		os.Symlink("loop", top+"/loop"),
		unix.Mkfifo(top+"/fifo", 0o644),
	); err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile(top + "/dir/climbs"); string(text) != "outside" {
		t.Fatalf("an ordinary open should leave the root, but read %q", text)
	}
	root, err := Open(top)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for path, want := range map[string]string{"/dir/absolute": "inside", "/dir/climbs": "inside", "/../file": "inside", "/down/../file": "deeper"} {
		f, err := root.Map(path)
		if err != nil || string(f.Data) != want {
			t.Fatalf("%s: %v, %v", path, f, err)
		}
		_ = f.Close()
	}
	for path, want := range map[string]error{"/out": unix.ENOENT, "/loop": unix.ELOOP, "/fifo": errNotRegular, "/dir": errNotRegular} {
		if _, err := root.Map(path); !errors.Is(err, want) {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, path := range []string{"/dev/zero", "/proc/self/stat"} {
		if _, err := (*Root)(nil).Map(path); !errors.Is(err, errNotRegular) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestChainOfSymlinks(t *testing.T) {
	top := t.TempDir()
	err := os.WriteFile(top+"/0", []byte("end"), 0o644)
	for i := range maxSymlinks + 1 {
		err = errors.Join(err, os.Symlink(strconv.Itoa(i), top+"/"+strconv.Itoa(i+1)))
	}
	root, openErr := Open(top)
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if f, err := root.Map(strconv.Itoa(maxSymlinks)); err != nil || f.Close() != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := root.Map(strconv.Itoa(maxSymlinks + 1)); !errors.Is(err, unix.ELOOP) {
		t.Errorf("past it: %v", err)
	}
}
