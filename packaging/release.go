package main

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// A file's name is its path within whatever holds it.
type file struct {
	name       string
	content    []byte
	executable bool
}

// A release is what is installed on one architecture, laid out as under /usr.
type release struct {
	arch    string
	version string    // with no leading v
	date    time.Time // of the commit
	files   []file
}

const (
	manPath     = "share/man/man1/fpstack.1"
	docDir      = "share/doc/fpstack/"
	noticesPath = docDir + "THIRD-PARTY-NOTICES"
)

var completions = [...]struct{ shell, path string }{
	{"bash", "share/bash-completion/completions/fpstack"},
	{"fish", "share/fish/vendor_completions.d/fpstack.fish"},
	{"zsh", "share/zsh/site-functions/_fpstack"},
}

// gather collects what goes with a binary. native is a build of the same source that runs here.
func gather(arch, binary, native string) (*release, error) {
	r := &release{arch: arch}
	if err := r.addBinary(binary); err != nil {
		return nil, err
	}
	page, err := manPage(native, r.version, r.date)
	if err != nil {
		return nil, err
	}
	licences, err := notices(arch)
	if err != nil {
		return nil, err
	}
	r.add(manPath, page)
	r.add(noticesPath, licences)
	for _, completion := range completions {
		script, err := run(exec.Command(native, "completion", completion.shell))
		if err != nil {
			return nil, err
		}
		r.add(completion.path, script)
	}
	return r, r.addManual()
}

func (r *release) add(name, content string) {
	r.files = append(r.files, file{name: name, content: []byte(content)})
}

// addBinary takes the version from the binary, so that a package's name and --version cannot differ.
func (r *release) addBinary(path string) error {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return err
	}
	r.version, r.date = "0.0.0-unknown", time.Unix(0, 0).UTC()
	if version, known := strings.CutPrefix(info.Main.Version, "v"); known {
		r.version = version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			if r.date, err = time.Parse(time.RFC3339, setting.Value); err != nil {
				return err
			}
		}
	}
	content, err := os.ReadFile(path)
	r.files = append(r.files, file{"bin/fpstack", content, true})
	return err
}

func (r *release) addManual() error {
	root, err := run(goCommand(r.arch, "list", "-f", "{{.Module.Dir}}", mainPackage))
	if err != nil {
		return err
	}
	root = strings.TrimSpace(root)
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.*"))
	if err != nil {
		return err
	}
	for _, page := range append(pages, filepath.Join(root, "README.md")) {
		content, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		r.add(docDir+strings.TrimPrefix(page, root+"/"), string(content))
	}
	return nil
}
