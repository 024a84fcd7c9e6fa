package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFileAppearsWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "profile"), filepath.Join(dir, "link")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	holds := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(target); string(got) != want {
			t.Errorf("the file holds %q (%v), want %q", got, err, want)
		}
	}
	must(os.WriteFile(target, []byte("old"), 0o600))
	must(os.Symlink("profile", link))
	for _, commit := range []bool{false, true} {
		f, err := Create(link)
		must(err)
		_, err = f.Write([]byte("new"))
		must(err)
		holds("old")
		if commit {
			must(f.Commit())
		}
		f.Discard()
	}
	holds("new")
	if left, _ := os.ReadDir(dir); len(left) != 2 {
		t.Errorf("the directory holds %v", left)
	}
}

func TestCreateFailsEarly(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing", "file"), "/dev/fd/999"} {
		if _, err := Create(path); err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") {
			t.Errorf("%s: %v", path, err)
		}
	}
}
