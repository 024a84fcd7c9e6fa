// Package vmem describes a process's virtual memory: its mappings, and copies
// taken from it. It is the vocabulary that the other packages share, whether
// the memory is a live process's or a core file's.
package vmem

import "sort"

// A Mapping is one line of /proc/PID/maps.
type Mapping struct {
	Start, End uint64 // End is the first address past it
	Offset     uint64 // of Start in the file
	Perm       Perm
	Dev, Inode uint64 // Dev as stat gives it; both are zero where unknown
	Path       string // a file, a name such as "[stack]", or empty
	Deleted    bool   // the file has been unlinked; Path carries no mark of that
}

// Perm is a mapping's permissions.
type Perm uint8

// The permission bits.
const (
	Read Perm = 1 << iota
	Write
	Exec
	Shared
)

// String gives the permissions as the kernel prints them, such as "r-xp".
func (p Perm) String() string {
	text := []byte("---p")
	for i := range text {
		if p&(1<<i) != 0 {
			text[i] = "rwxs"[i]
		}
	}
	return string(text)
}

// A Map is the mappings of an address space, in order of address.
type Map []Mapping

// Find returns the mapping that holds addr, or nil.
func (m Map) Find(addr uint64) *Mapping {
	i := sort.Search(len(m), func(i int) bool { return m[i].End > addr })
	if i == len(m) || m[i].Start > addr {
		return nil
	}
	return &m[i]
}
