// Package match finds processes by their names.
package match

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A Process is one that matches.
type Process struct {
	PID, Parent int
	Name        string
	// Refused is why the user may not trace it, or nil.
	Refused error
}

// Pattern returns the processes whose command name or command line matches.
func Pattern(pattern *regexp.Regexp) []Process {
	return find(pattern.String(), func(name string, words []string) bool {
		return pattern.MatchString(name) || pattern.MatchString(strings.Join(words, " "))
	})
}

// Exactly returns the processes of one name.
func Exactly(wanted string) []Process {
	const longestName = 15 // the kernel keeps no more
	return find(wanted, func(name string, words []string) bool {
		return name == wanted || len(name) == longestName && strings.HasPrefix(wanted, name) && path.Base(words[0]) == wanted
	})
}

// Traceable drops those that are refused.
func Traceable(all []Process) []Process {
	return slices.DeleteFunc(slices.Clone(all), func(p Process) bool { return p.Refused != nil })
}

// OneFamily reports whether all the processes are below one of them.
func OneFamily(all []Process) bool {
	return slices.ContainsFunc(all, func(root Process) bool {
		if slices.ContainsFunc(all, func(p Process) bool { return p.PID == root.Parent }) {
			return false
		}
		below := procfs.Descendants([]int{root.PID})
		return !slices.ContainsFunc(all, func(p Process) bool { return p.PID != root.PID && !slices.Contains(below, p.PID) })
	})
}

func find(text string, matches func(name string, words []string) bool) (found []Process) {
	proc, err := procfs.OpenDir("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	pids, _ := proc.IDs()
	var starters [][]string // read at the first match
	for _, pid := range pids {
		stat, err := procfs.ReadStat(pid)
		if err != nil || stat.KernelThread || pid == os.Getpid() {
			continue
		}
		words := commandLine(pid)
		if !matches(stat.Name, words) || stat.Dead() && len(words[0]) == 0 && !hasThreads(pid) {
			continue
		}
		if starters == nil {
			starters = startersOfUs(text)
		}
		// A starter's subshells have its command line too.
		if isUs(pid) || slices.ContainsFunc(starters, func(starter []string) bool { return slices.Equal(starter, words) }) {
			continue
		}
		found = append(found, Process{pid, stat.Parent, stat.Name, refusal(pid)})
	}
	return found
}

// commandLine returns at least one word, which may be empty.
func commandLine(pid int) []string {
	return strings.Split(strings.TrimRight(procfs.ReadCommandLine(pid), "\x00 "), "\x00")
}

func hasThreads(pid int) bool {
	status, _ := procfs.ReadStatus(pid)
	return status.Int("Threads") > 1
}

// startersOfUs returns the command lines of the ancestors that only started us: shells, and
// the likes of sudo and timeout, which match because they hold our own arguments.
func startersOfUs(text string) [][]string {
	shells := strings.Fields("sh bash dash ash ksh zsh fish csh tcsh busybox")
	starters := [][]string{}
	for pid := os.Getppid(); pid > 0; {
		stat, err := procfs.ReadStat(pid)
		if err != nil {
			break
		}
		words := commandLine(pid)
		line := strings.Join(words[1:], " ")
		if slices.Contains(shells, stat.Name) || strings.Contains(line, path.Base(os.Args[0])) && strings.Contains(line, text) {
			starters = append(starters, words)
		}
		pid = stat.Parent
	}
	return starters
}

// isUs reports whether a process is another fpstack, such as the helper of a trace.
func isUs(pid int) bool {
	ours, err := os.Stat("/proc/self/exe")
	its, other := os.Stat(procfs.Path(pid) + "/exe")
	return err == nil && other == nil && os.SameFile(ours, its)
}

// refusal asks for the permission that tracing takes, and touches nothing.
func refusal(pid int) error {
	memory, err := os.Open(procfs.Path(pid) + "/mem")
	if err == nil {
		return memory.Close()
	}
	if errors.Is(err, fs.ErrPermission) && procfs.ReadState(pid) != 'Z' {
		return err
	}
	return nil
}
