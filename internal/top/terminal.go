package top

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The alternate screen, with no cursor, and with no wrapping in case a name is wider than we reckon.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// A terminal is the controlling one, whatever has become of the standard descriptors.
type terminal struct {
	*os.File
	saved *unix.Termios // nil until it is taken
}

func openTerminal() (*terminal, error) {
	file, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if _, notTerminal := unix.IoctlGetTermios(unix.Stderr, unix.TCGETS); err != nil && notTerminal == nil {
		file, err = os.OpenFile("/proc/self/fd/2", os.O_RDWR|unix.O_NOCTTY, 0) // gVisor has no /dev/tty
	}
	if err != nil || os.Getenv("TERM") == "dumb" {
		_ = file.Close()
		return nil, errors.New(`top needs a terminal; without one, use "fpstack record -d 5s"`)
	}
	return &terminal{File: file}, nil
}

// control stands for File.Fd, after which Close would no longer end a Read.
func (t *terminal) control(do func(fd int) error) error {
	raw, err := t.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = do(int(fd)) })
	return errors.Join(closed, err)
}

// take switches to single keys and the alternate screen. Ctrl-C still raises its signal.
func (t *terminal) take() error {
	err := t.control(func(fd int) (err error) {
		t.saved, err = unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return err
		}
		keys := *t.saved
		keys.Lflag &^= unix.ICANON | unix.ECHO
		keys.Iflag &^= unix.IXON
		keys.Cc[unix.VMIN], keys.Cc[unix.VTIME] = 1, 0
		// Ctrl-Z and Ctrl-\ would leave the terminal as it is now.
		keys.Cc[unix.VSUSP], keys.Cc[unix.VQUIT] = 0, 0
		return unix.IoctlSetTermios(fd, unix.TCSETS, &keys)
	})
	if err == nil {
		_, err = t.WriteString(enterScreen)
	}
	return err
}

// release puts the terminal back as it was, if it is still there.
func (t *terminal) release() {
	if t.saved != nil {
		_, _ = t.WriteString(leaveScreen)
		_ = t.control(func(fd int) error { return unix.IoctlSetTermios(fd, unix.TCSETS, t.saved) })
	}
	_ = t.Close()
}

func (t *terminal) size() (width, height int) {
	width, height = 80, 24 // a serial line tells none
	_ = t.control(func(fd int) error {
		size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		if err == nil && size.Col > 0 && size.Row > 0 {
			width, height = int(size.Col), int(size.Row)
		}
		return err
	})
	return width, height
}

// show draws over the last page in one write. Clearing the whole screen first would flicker.
func (t *terminal) show(lines []string) error {
	const eraseLine = "\x1b[2K"
	_, err := t.WriteString("\x1b[H" + eraseLine + strings.Join(lines, "\r\n"+eraseLine))
	return err
}

// readKeys sends what is typed until stop is closed. It closes its channel when the terminal is gone.
func (t *terminal) readKeys(stop <-chan struct{}) <-chan []key {
	typed := make(chan []key)
	go func() {
		defer close(typed)
		buffer := make([]byte, 4096)
		for {
			n, err := t.Read(buffer)
			if err != nil {
				return
			}
			select {
			case typed <- splitKeys(string(buffer[:n])):
			case <-stop:
				return
			}
		}
	}()
	return typed
}
