package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const sources = "testdata/bench/"

// A bench is one run of the benchmark.
type bench struct {
	table
	cache, scratch string
	fpstack        string
	// Targets get one CPU and tools another, unless a tool is free to use both.
	targetCPU, toolCPU, bothCPUs unix.CPUSet
}

func newBench() *bench {
	if _, err := os.Stat(sources); err != nil {
		failf("run this from the top of the repository")
	}
	b := &bench{cache: *cache, fpstack: *binary}
	b.chooseCPUs()
	if b.cache == "" {
		b.cache = filepath.Join(must(os.UserCacheDir()), "fpstack-bench")
	}
	b.cache = must(filepath.Abs(b.cache))
	check(os.MkdirAll(b.cache, 0o755))
	check(os.Unsetenv("DEBUGINFOD_URLS"))
	b.scratch = must(os.MkdirTemp("", "fpstack-bench"))
	if b.fpstack == "" {
		b.fpstack = filepath.Join(b.cache, "fpstack")
		output("env", "CGO_ENABLED=0", "go", "build", "-o", b.fpstack, "./cmd/fpstack")
	}
	return b
}

func (b *bench) chooseCPUs() {
	var allowed unix.CPUSet
	check(unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		failf("the benchmark needs two CPUs")
	}
	cpu := 0
	for _, set := range []*unix.CPUSet{&b.toolCPU, &b.targetCPU} {
		for !allowed.IsSet(cpu) {
			cpu++
		}
		set.Set(cpu)
		b.bothCPUs.Set(cpu)
		cpu++
	}
}

// output runs a command that is not measured.
func output(command ...string) string {
	var complaints strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		failf("%s: %w\n%s", command[0], err, complaints.String())
	}
	return string(text)
}

// made returns the file that a command writes when given -o. The cache keeps it by the command and its sources.
func (b *bench) made(name string, command ...string) string {
	hash := sha256.New()
	for _, word := range command {
		hash.Write([]byte(word))
		if strings.HasPrefix(word, "testdata/") {
			hash.Write(must(os.ReadFile(word)))
		}
	}
	path := filepath.Join(b.cache, fmt.Sprintf("%x", hash.Sum(nil)[:6]), name)
	if _, err := os.Stat(path); err != nil {
		log.Printf("building %s", name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		output(append(command, "-o", path+".new")...)
		check(os.Rename(path+".new", path))
	}
	return path
}

func (b *bench) compiled(source string) string {
	return b.made(strings.TrimSuffix(filepath.Base(source), ".c"), "gcc", "-O2", "-g", "-D_GNU_SOURCE=", "-pthread", source)
}

// conda returns a program of conda-forge's, which it installs the first time.
func (b *bench) conda(pkg, program string) string {
	prefix := filepath.Join(b.cache, pkg)
	path := filepath.Join(prefix, "bin", program)
	if _, err := os.Stat(path); err != nil {
		log.Printf("installing %s from conda-forge", pkg)
		output("micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", pkg)
	}
	return path
}

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

// versioned gives a program's name with the version that a command prints.
func versioned(name string, command ...string) string {
	return name + " " + versionNumber.FindString(output(command...))
}

func describeMachine() string {
	model := runtime.GOARCH
	if m := regexp.MustCompile(`(?i)model name\s*: (.*)`).FindSubmatch(must(os.ReadFile("/proc/cpuinfo"))); m != nil {
		model = string(m[1])
	}
	load, _, _ := strings.Cut(string(must(os.ReadFile("/proc/loadavg"))), " ")
	if must(strconv.ParseFloat(load, 64)) > 1 {
		log.Printf("the load average is %s: these figures will not be sound", load)
	}
	parts := []string{fmt.Sprintf("%s, %d CPUs", model, runtime.NumCPU()), versioned("Linux", "uname", "-r"), runtime.Version()}
	for _, peer := range []string{"eu-stack", "gdb", "perf"} {
		if _, err := exec.LookPath(peer); err == nil {
			parts = append(parts, versioned(peer, peer, "--version"))
		}
	}
	return strings.Join(parts, "; ") + "."
}

// write makes a file that lasts for this run.
func (b *bench) write(name, content string) string {
	path := filepath.Join(b.scratch, name)
	check(os.WriteFile(path, []byte(content), 0o600))
	return path
}
