package repotest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// The README's first block of commands installs, and its second runs what was installed.
func TestREADMECommands(t *testing.T) {
	testprog.Slow(t)
	testprog.Need(t, "python3")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, testprog.Path("README.md")), -1)
	if len(blocks) != 2 {
		t.Fatalf("%d blocks of commands, and this test knows two", len(blocks))
	}
	dir := testprog.TempDir(t)
	t.Setenv("GOBIN", dir)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Chdir(testprog.Path("."))
	testprog.Must(t, exec.Command("sh", "-ec", blocks[0][1]))

	commands := strings.Split(strings.TrimSpace(blocks[1][1]), "\n")
	wants := []string{"fpstack -c works", "", "of CPU time over", "samples in", "openat", "not freed", "#0 "}
	if len(commands) != len(wants) {
		t.Fatalf("%d commands, and this test knows %d", len(commands), len(wants))
	}
	for i, command := range commands {
		// The job is ended by the shell that started it, with the command's status kept.
		cmd := testprog.Command("/bin/sh", "-c", command+"\nstatus=$?; kill $! 2>/dev/null; exit $status")
		cmd.Dir = dir
		got := testprog.RunDespiteYama(t, cmd)
		if strings.Contains(got.Stderr, "Yama") {
			continue // as the README says
		}
		if got.Status != 0 || !strings.Contains(got.Stdout+got.Stderr, wants[i]) {
			t.Errorf("%s: want %q, got %+v", command, wants[i], got)
		}
	}
	if !strings.Contains(read(t, filepath.Join(dir, "flame.html")), "job.py") {
		t.Error("the flame graph does not name its program")
	}
}

func TestLinksLeadSomewhereAndEveryPageIsListed(t *testing.T) {
	readme := testprog.Path("README.md")
	pages, _ := filepath.Glob(testprog.Path("docs/*.md"))
	for _, page := range pages {
		if link := "(docs/" + filepath.Base(page) + ")"; !strings.Contains(read(t, readme), link) {
			t.Errorf("the README has no link %s", link)
		}
	}
	for _, page := range append(pages, readme) {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(#[\w-]+)?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			} else if link[2] != "" && !slices.Contains(anchors(read(t, target)), link[2]) {
				t.Errorf("%s: there is no heading for %s%s", filepath.Base(page), link[1], link[2])
			}
		}
	}
}

func anchors(page string) (found []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		found = append(found, "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return found
}
