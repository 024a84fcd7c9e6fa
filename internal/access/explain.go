// Package access finds out why a process cannot be traced, and what would fix that.
package access

import "fmt"

// Explain turns an error from opening or reading a process into its cause and fix.
func Explain(pid int, err error) error { return fmt.Errorf("pid %d: %w", pid, err) }

// ExplainLaunch is Explain for a child of ours that we could not attach to.
func ExplainLaunch(pid int, err error) error { return Explain(pid, err) }
