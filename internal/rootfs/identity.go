package rootfs

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ListedAs reports whether /proc/PID/maps lists the file with this device and inode.
// On overlayfs and btrfs these are not what stat gives, so it looks at our own mapping.
func (f *File) ListedAs(dev, inode uint64) bool {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return false
	}
	start := fmt.Sprintf("%08x-", uintptr(unsafe.Pointer(&f.Data[0])))
	identity := fmt.Sprintf("%02x:%02x %d", unix.Major(dev), unix.Minor(dev), inode)
	for line := range strings.Lines(string(maps)) {
		if strings.HasPrefix(line, start) {
			fields := strings.Fields(line)
			return len(fields) >= 5 && fields[3]+" "+fields[4] == identity
		}
	}
	return false
}
