package symbols

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/rootfs"
)

// A root is a file system as some process sees it. The zero value is ours.
type root struct {
	tree *rootfs.Root
	// outer is the path of a chroot, with which the paths of its mappings start.
	outer string
}

type rootKey struct {
	dev, inode uint64
	namespace  string
}

// A location is where a file is, or might be.
type location struct {
	*root
	path string
}

func keyOfRoot(dir, proc string) (rootKey, error) {
	var stat unix.Stat_t
	err := unix.Stat(dir, &stat)
	key := rootKey{dev: stat.Dev, inode: stat.Ino}
	if proc != "" {
		key.namespace, _ = os.Readlink(proc + "/ns/mnt")
	}
	return key, err
}

// rootAt opens a directory once, however many processes have it as their root. It returns nil on failure.
func (c *Cache) rootAt(dir, proc string) *root {
	if len(c.roots) == 0 {
		ours, _ := keyOfRoot("/", "/proc/self")
		c.roots[ours] = &root{}
	}
	key, err := keyOfRoot(dir, proc)
	if err != nil {
		return nil
	}
	if c.roots[key] == nil {
		tree, err := rootfs.Open(dir)
		if err != nil {
			return nil
		}
		c.held = append(c.held, tree)
		c.roots[key] = &root{tree: tree}
		if outer, _ := os.Readlink(dir); proc != "" && outer != "/" {
			c.roots[key].outer = outer
		}
	}
	return c.roots[key]
}

// sysroot returns Options.Sysroot, or else our own root.
func (c *Cache) sysroot() *root {
	if c.options.Sysroot != "" {
		if top := c.rootAt(c.options.Sysroot, ""); top != nil {
			return top
		}
	}
	return &root{}
}
