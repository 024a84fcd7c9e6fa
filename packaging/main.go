// Command packaging builds the release: for each architecture a static binary, in an archive
// and in a .deb, with the man page, shell completions and licence notices.
//
//	go run ./packaging [-o DIR] [ARCH...]
//
// It needs only Go and git, and gives the same bytes for the same commit and Go version.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const mainPackage = "github.com/fpstack/fpstack/cmd/fpstack"

// architectures have the same names in Go and in Debian.
var architectures = []string{"amd64", "arm64", "loong64"}

func main() {
	dir := flag.String("o", "dist", "write the release to `DIR`")
	flag.Parse()
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = architectures
	}
	if err := buildAll(*dir, chosen); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func buildAll(dir string, chosen []string) error {
	for _, arch := range chosen {
		if !slices.Contains(architectures, arch) {
			return fmt.Errorf("no release for %q: choose from %s", arch, strings.Join(architectures, ", "))
		}
	}
	work, err := os.MkdirTemp("", "fpstack-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	// All are compiled before anything is written, since a new file in the tree would mark them dirty.
	// The native one is always needed, to print its help.
	for _, arch := range append([]string{runtime.GOARCH}, chosen...) {
		if err := compile(arch, filepath.Join(work, arch)); err != nil {
			return err
		}
	}
	var packages []file
	for _, arch := range chosen {
		r, err := gather(arch, filepath.Join(work, arch), filepath.Join(work, runtime.GOARCH))
		if err != nil {
			return err
		}
		packages = append(packages, r.archive(), r.deb())
	}
	return write(dir, append(packages, checksums(packages)))
}

// compile drops DWARF (-w) but never the symbol table (-s): package launch reads its own.
func compile(arch, output string) error {
	_, err := run(goCommand(arch, "build", "-trimpath", "-buildvcs=true", "-ldflags=-w", "-o", output, mainPackage))
	return err
}

func goCommand(arch string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
	return cmd
}

func run(cmd *exec.Cmd) (string, error) {
	output, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%v: %w\n%s", cmd, err, failure.Stderr)
	}
	return string(output), err
}

func checksums(files []file) file {
	sums := file{name: "SHA256SUMS"}
	for _, f := range files {
		sums.content = fmt.Appendf(sums.content, "%x  %s\n", sha256.Sum256(f.content), f.name)
	}
	return sums
}

func write(dir string, files []file) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, f := range files {
		path := filepath.Join(dir, f.name)
		if err := os.WriteFile(path, f.content, 0o644); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
