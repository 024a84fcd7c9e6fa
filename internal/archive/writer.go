package archive

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/notes"
)

const (
	// mostWaiting bounds the bytes that are kept in memory while the disk is full.
	mostWaiting = 16 << 20
	retryEvery  = 2 * time.Second
	partial     = ".fpstack-partial-"
)

// A Writer saves files from a goroutine of its own, so that a slow or full disk holds up nothing.
type Writer struct {
	dir  string
	keep Keep
	say  func(string)

	lock    sync.Mutex
	waiting []*file
	bytes   int
	lost    int

	wake, stop, done chan struct{}
	// Unsent gets a token when a file of that kind has been saved.
	Unsent chan struct{}
}

type file struct {
	name string
	data []byte
}

// NewWriter makes the directory if need be, and fails now if it cannot be written for any reason but a full disk.
func NewWriter(dir string, keep Keep, say func(string)) (*Writer, error) {
	w := &Writer{
		dir: dir, keep: keep, say: say,
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}), Unsent: make(chan struct{}, 1),
	}
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", dir, cmp.Or(errors.Unwrap(err), err))
	}
	removePartial(dir)
	go w.run()
	return w, nil
}

// removePartial removes what a run was writing when it was killed. A newer one may be another run's.
func removePartial(dir string) {
	_, others, _ := List(dir)
	for _, path := range others {
		if info, err := os.Lstat(path); err == nil && strings.HasPrefix(info.Name(), partial) && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(path)
		}
	}
}

// Save has a file written, whole or not at all. It replaces one of the same name.
func (w *Writer) Save(name string, content func(io.Writer) error) {
	var data bytes.Buffer
	if err := content(&data); err != nil {
		w.say("cannot write " + name + ": " + err.Error())
		return
	}
	w.lock.Lock()
	w.waiting, w.bytes = append(w.waiting, &file{name, data.Bytes()}), w.bytes+data.Len()
	for w.bytes > mostWaiting && len(w.waiting) > 1 {
		w.drop(w.waiting[0])
		w.lost++
	}
	w.lock.Unlock()
	notify(w.wake)
}

func notify(tokens chan struct{}) {
	select {
	case tokens <- struct{}{}:
	default:
	}
}

// drop takes a file off the head of the queue, unless that has been done.
func (w *Writer) drop(f *file) {
	if len(w.waiting) > 0 && w.waiting[0] == f {
		w.waiting, w.bytes = slices.Delete(w.waiting, 0, 1), w.bytes-len(f.data)
	}
}

// Close tries once more to write what is waiting, and says what was lost.
func (w *Writer) Close() error {
	close(w.stop)
	<-w.done
	err := w.flush()
	w.keep.prune(w.dir, time.Now())
	if lost := w.lost + len(w.waiting); lost > 0 {
		return fmt.Errorf("%s could not be written in %s: %w", notes.Count(lost, "file"), w.dir, cmp.Or[error](err, unix.ENOSPC))
	}
	return nil
}

func (w *Writer) run() {
	defer close(w.done)
	var retry <-chan time.Time
	var nextPrune time.Time
	for {
		select {
		case <-w.stop:
			return
		case <-w.wake:
		case <-retry:
		}
		err := w.flush()
		switch {
		case err != nil && retry == nil:
			w.say(fmt.Sprintf("cannot write in %s: %v; files wait in memory until it works again", w.dir, err))
		case err == nil && retry != nil:
			w.say("writing in " + w.dir + " again")
		}
		retry = nil
		if err != nil {
			retry = time.After(retryEvery)
		}
		// To list a week of periods takes a while, so that is kept to a small share of our time.
		if now := time.Now(); now.After(nextPrune) {
			w.keep.prune(w.dir, now)
			nextPrune = time.Now().Add(1000 * time.Since(now))
		}
	}
}

func (w *Writer) flush() error {
	for {
		w.lock.Lock()
		if len(w.waiting) == 0 {
			w.lock.Unlock()
			return nil
		}
		f := w.waiting[0]
		w.lock.Unlock()
		if err := w.write(f); err != nil {
			return cmp.Or(errors.Unwrap(err), err)
		}
		w.lock.Lock()
		w.drop(f)
		w.lock.Unlock()
		if e, _ := parseName(f.name); e.Kind == Unsent {
			notify(w.Unsent)
		}
	}
}

// write syncs before it renames, so that a file is whole even if the machine stops.
func (w *Writer) write(f *file) error {
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return err
	}
	out, err := os.CreateTemp(w.dir, partial)
	if err != nil {
		return err
	}
	_, err = out.Write(f.data)
	err = cmp.Or(err, out.Sync(), out.Close())
	if err == nil {
		err = os.Rename(out.Name(), filepath.Join(w.dir, f.name))
	}
	if err != nil {
		_ = os.Remove(out.Name())
	}
	return err
}
