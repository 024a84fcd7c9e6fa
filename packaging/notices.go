package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var noticeName = regexp.MustCompile(`^(LICEN[CS]E|COPYING|NOTICE|PATENTS)`)

// notices returns the licence texts of all that is linked in: Go's own, each
// module's, and those that a package within a module has of its own.
func notices(arch string) (string, error) {
	// Not .Root: for a package that Go vendors and we import too, that can be the module's directory.
	const format = "{{if .Standard}}Go\t{{context.GOROOT}}\t{{context.GOROOT}}" +
		"{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Version}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}"
	packages, err := run(goCommand(arch, "list", "-deps", "-f", format, mainPackage))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	text.WriteString("fpstack contains the following software of others, under these terms.\n")
	seen := map[string]bool{}
	for line := range strings.Lines(packages) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		module, root := fields[0], fields[1]
		for dir := fields[2]; strings.HasPrefix(dir, root) && !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			found, err := noticesIn(dir, module+": "+strings.TrimPrefix(dir+"/", root+"/"))
			if err != nil {
				return "", err
			}
			if found == "" && dir == root {
				return "", fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", module, root)
			}
			text.WriteString(found)
		}
	}
	return text.String(), nil
}

func noticesIn(dir, title string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, entry := range entries {
		if noticeName.MatchString(entry.Name()) && !entry.IsDir() {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&text, "\n==== %s%s\n\n%s", title, entry.Name(), content)
		}
	}
	return text.String(), nil
}
