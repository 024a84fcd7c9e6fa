package procfs

import (
	"io"
	"os"
	"strings"
)

// Title returns what a process has written over its arguments, such as "nginx: worker process", or "".
func Title(pid int) string {
	const longest = 256
	file, err := os.Open(Path(pid) + "/cmdline")
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, longest)) // a process that has gone has no title
	// A title is padded, and is one argument. A command is several, or a path, or one word.
	title := strings.TrimRight(string(text), "\x00 ")
	if strings.Contains(title, "\x00") || strings.IndexAny(title, "./") == 0 || !strings.Contains(title, " ") {
		return ""
	}
	return title
}
