package perfmap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/procfs"
)

const (
	maxSize    = 128 << 20
	maxEntries = 1 << 20
	tailSize   = 256
)

// A file is a perf map, as far as it has been read.
type file struct {
	path string // as the process sees it
	// dir is held, and not looked up each time, since a map may be written as its process exits.
	dir     *os.File
	owners  []int     // anybody can put a file in /tmp
	started time.Time // an older map is of an earlier process with this PID
	isCode  func(addr uint64) bool
	// reused says that the file was created before the process, so that it may begin with an earlier one's lines.
	reused bool

	entries entries
	extents []extent
	version int // counts the times that entries started afresh

	seen   unix.Stat_t
	offset int64  // just after the last whole line
	tail   []byte // the bytes before offset, by which a rewritten file is told from one that grew
}

// locate finds the process's own /tmp. If it has none, the map stays empty.
func locate(p *lang.Process) *file {
	if p.PID == 0 {
		return &file{}
	}
	f := &file{path: "/tmp/perf-" + strconv.Itoa(p.LocalID(p.PID)) + ".map"}
	f.isCode = func(addr uint64) bool { return isCode(p, addr) }
	stat, err := procfs.ReadStat(p.PID)
	status, err2 := procfs.ReadStatus(p.PID)
	if err == nil && err2 == nil {
		f.owners, f.started = append(status.Ints("Uid"), 0, os.Geteuid()), timeOfTick(stat.Started)
		f.dir = openTmp(procfs.Path(p.PID) + "/root")
	}
	return f
}

// openTmp opens /tmp so that no symlink leads out of root, or returns nil.
func openTmp(root string) *os.File {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	top, err := unix.Open(root, flags, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(top)
	fd, err := unix.Openat(top, "tmp", flags|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ENOTDIR) { // a symlink, which Linux 5.6 and later can confine
		fd, err = unix.Openat2(top, "tmp", &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	}
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "/tmp")
}

// timeOfTick converts hundredths of a second since boot.
func timeOfTick(tick uint64) time.Time {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // every kernel has this clock
	return time.Now().Add(time.Duration(tick)*10*time.Millisecond - time.Duration(uptime.Nano()))
}

// refresh reads what is new. It costs one system call if nothing is.
// A map that has been removed still holds: its compiler may tidy up as it exits.
func (f *file) refresh() error {
	var now unix.Stat_t
	if f.dir == nil || unix.Fstatat(int(f.dir.Fd()), path.Base(f.path), &now, unix.AT_SYMLINK_NOFOLLOW) != nil ||
		now.Ino == f.seen.Ino && now.Size == f.seen.Size && now.Ctim == f.seen.Ctim {
		return nil
	}
	before := f.seen
	f.seen = now
	opened, err := f.open()
	if err == nil {
		defer opened.Close()
		if f.seen.Ino != before.Ino || f.seen.Size <= before.Size || !f.continues(opened) {
			f.restart()
		}
		err = f.read(opened)
	}
	if err != nil {
		f.restart() // the lines that we lack may overrule those that we have
	}
	return err
}

func (f *file) restart() {
	f.entries, f.extents, f.offset, f.tail = nil, nil, 0, nil
	f.version++
}

// open looks at the file before it opens it: merely opening a FIFO or a device can block or act.
func (f *file) open() (*os.File, error) {
	// Both the start of a process and the time of a write are rounded to clock ticks.
	const slack = 20 * time.Millisecond
	handle, err := unix.Openat(int(f.dir.Fd()), path.Base(f.path), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	switch err := unix.Fstat(handle, &f.seen); {
	case err != nil:
		return nil, err
	case f.seen.Mode&unix.S_IFMT != unix.S_IFREG:
		return nil, errors.New("it is not a regular file")
	case !slices.Contains(f.owners, int(f.seen.Uid)):
		return nil, fmt.Errorf("it belongs to another user (uid %d); remove it", f.seen.Uid)
	case time.Unix(f.seen.Mtim.Unix()).Add(slack).Before(f.started):
		return nil, errors.New("it is older than the process; have the process write it again")
	case f.seen.Size > maxSize:
		return nil, fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	}
	var more unix.Statx_t
	dated := unix.Statx(handle, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &more) == nil && more.Mask&unix.STATX_BTIME != 0
	f.reused = !dated || time.Unix(more.Btime.Sec, int64(more.Btime.Nsec)).Add(slack).Before(f.started)
	opened, err := os.Open("/proc/self/fd/" + strconv.Itoa(handle))
	return opened, errors.Unwrap(err) // whose path would mean nothing to the user
}

func (f *file) continues(opened io.ReaderAt) bool {
	now := make([]byte, len(f.tail))
	n, _ := opened.ReadAt(now, f.offset-int64(len(now))) // the count is the report
	return bytes.Equal(now[:n], f.tail)
}

// read takes the whole lines after offset. The last one may be half written.
func (f *file) read(opened io.ReaderAt) error {
	data := make([]byte, f.seen.Size-f.offset)
	n, err := opened.ReadAt(data, f.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	data = data[:bytes.LastIndexByte(data[:n], '\n')+1]
	if len(f.entries)+bytes.Count(data, []byte("\n")) > maxEntries {
		return fmt.Errorf("it has more than %d lines", maxEntries)
	}
	f.entries = f.entries.parse(string(data))
	if f.reused && f.offset == 0 {
		f.entries = f.entries.withoutEarlierProcess(f.isCode)
	}
	f.offset += int64(len(data))
	f.extents = f.entries.extend(f.extents)
	f.tail = append(f.tail, data[max(len(data)-tailSize, 0):]...)
	f.tail = f.tail[max(len(f.tail)-tailSize, 0):]
	return nil
}
