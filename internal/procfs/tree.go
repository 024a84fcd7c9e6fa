package procfs

import (
	"bytes"
	"os"
	"slices"
	"strconv"
)

// Descendants returns the processes below roots, parents before their children.
func Descendants(roots []int) []int {
	children := listedChildren
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		children = scannedChildren() // the kernel was built without that file
	}
	seen := map[int]bool{}
	for _, pid := range roots {
		seen[pid] = true
	}
	queue := slices.Clone(roots)
	for i := 0; i < len(queue); i++ {
		for _, child := range children(queue[i]) {
			if !seen[child] {
				seen[child] = true
				queue = append(queue, child)
			}
		}
	}
	return queue[len(roots):]
}

func listedChildren(pid int) (children []int) {
	tasks, err := OpenDir(Path(pid) + "/task")
	if err != nil {
		return nil
	}
	defer tasks.Close()
	tids, _ := tasks.IDs()
	var text []byte
	for _, tid := range tids {
		children = appendChildren(children, func() []byte {
			text, _ = tasks.Read(strconv.Itoa(tid)+"/children", text)
			return text
		})
	}
	return children
}

// appendChildren reads a thread's list until it stays the same, since a child that is reaped
// during a read can hide another. It appends what any read gave, so some come more than once.
func appendChildren(children []int, read func() []byte) []int {
	const mostReads = 4
	before := ""
	for range mostReads {
		text := read()
		if string(text) == before {
			break
		}
		for field := range bytes.FieldsSeq(text) {
			child, _ := decimal(field)
			children = append(children, int(child))
		}
		before = string(text)
	}
	return children
}

func scannedChildren() func(pid int) []int {
	children := map[int][]int{}
	if proc, err := OpenDir("/proc"); err == nil {
		defer proc.Close()
		pids, _ := proc.IDs()
		for _, pid := range pids {
			if stat, err := ReadStat(pid); err == nil {
				children[stat.Parent] = append(children[stat.Parent], pid)
			}
		}
	}
	return func(pid int) []int { return children[pid] }
}
