package tracee

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestAThreadHasEndedThoughItsNumberIsInUse(t *testing.T) {
	var ended identity
	OnOwnThread(func(*Thread) { ended = ownIdentity() })
	if unix.Tgkill(unix.Getpid(), ended.tid, 0) == nil {
		t.Error("the thread outlives its work")
	}
	ended.tid = unix.Getpid()
	ended.awaitEnd() // by the number alone, this would never return
}
