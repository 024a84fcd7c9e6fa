package launch

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// LeftRunning tells the user that a signal has ended us, but not the command.
func (c *Child) LeftRunning(signal unix.Signal) string {
	return fmt.Sprintf("we got %s; the command runs on as pid %d", unix.SignalName(signal), c.PID)
}
