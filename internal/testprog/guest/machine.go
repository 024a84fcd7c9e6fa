// Package guest runs a test again inside a QEMU guest, on a real kernel of another
// architecture or with other settings. The test binary itself is the guest's init.
package guest

import (
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/testprog"
)

// A Machine is an emulated computer with its kernel.
type Machine struct {
	Name   string // of the directory that holds its kernel
	GOARCH string
	CPUs   int // one is much the quickest to emulate

	qemu    string
	options string // INITRAMFS stands for that file
	console string // empty where the kernel has its own command line
}

const arm64Options = "-M virt -cpu max,pauth-impdef=on,sve=off,sme=off -initrd INITRAMFS"

// The machines. .ci/unpack.sh fetches the kernels of the first two, and the scripts in build/ make the others.
var (
	AMD64        = Machine{"amd64-oldest", "amd64", 1, "qemu-system-x86_64", "-M pc -cpu qemu64 -initrd INITRAMFS", "ttyS0"}
	ARM64        = Machine{"arm64", "arm64", 1, "qemu-system-aarch64", arm64Options, "ttyAMA0"}
	ARM64With16K = Machine{"arm64-16k", "arm64", 1, "qemu-system-aarch64", arm64Options, "ttyAMA0"}
	ARM64With64K = Machine{"arm64-64k", "arm64", 1, "qemu-system-aarch64", arm64Options, "ttyAMA0"}
	Loong64      = Machine{"loong64", "loong64", 1, "qemu-system-loongarch64", "-M virt -device loader,addr=0x90000000,force-raw=on,file=INITRAMFS", ""}
)

func (m Machine) kernel() string { return testprog.Tools("guests/" + m.Name + "/kernel") }

// arguments gives the guest a serial console, and no network or disk.
func (m Machine) arguments(initramfs string) []string {
	args := strings.Fields("-nodefaults -display none -serial stdio -no-reboot -accel tcg -m 1G -smp " + strconv.Itoa(m.CPUs) + " " + m.options)
	for i := range args {
		args[i] = strings.Replace(args[i], "INITRAMFS", initramfs, 1)
	}
	if m.console != "" {
		// The tests of ciphers and the check of mappings take seconds under emulation,
		// and the check of the timer fails on a busy host.
		args = append(args, "-append", "console="+m.console+" quiet panic=-1 mitigations=off cryptomgr.notests rodata=off no_timer_check")
	}
	return append(args, "-kernel", m.kernel())
}
