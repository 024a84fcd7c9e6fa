package debuginfod

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const progressEvery = 2 * time.Second

// A serverError is a failure that the next request would meet too.
type serverError struct{ error }

func (c *Client) download(url, what string, to io.Writer) error {
	cmd, err := transfer(url)
	if err != nil {
		return serverError{err}
	}
	body, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer body.Close()
	var said lastWords
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = pipe, &said, time.Second
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	if err := errors.Join(cmd.Start(), pipe.Close()); err != nil {
		return serverError{err}
	}
	if err := c.receive(body, what, to); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return err
	}
	if cmd.Wait() == nil {
		return nil
	}
	return said.failure()
}

// receive copies a body within the limits of time and size.
func (c *Client) receive(body *os.File, what string, to io.Writer) error {
	buffer := make([]byte, 64<<10)
	start := time.Now()
	heard, told := start, start
	for size := int64(0); ; {
		_ = body.SetReadDeadline(time.Now().Add(progressEvery / 8))
		n, err := body.Read(buffer)
		now := time.Now()
		if n > 0 {
			if size == 0 {
				c.progress("downloading " + what)
				told = now
			}
			if size, heard = size+int64(n), now; size > c.maxSize {
				return fmt.Errorf("the file is over %d bytes; raise DEBUGINFOD_MAXSIZE", c.maxSize)
			}
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case now.Sub(heard) > c.silence:
			return serverError{fmt.Errorf("it sent nothing for %v; raise DEBUGINFOD_TIMEOUT to wait longer", c.silence)}
		case now.Sub(start) > c.total:
			return serverError{fmt.Errorf("the download took over %v; raise DEBUGINFOD_MAXTIME to wait longer", c.total)}
		case now.Sub(told) >= progressEvery:
			c.progress(fmt.Sprintf("waiting for %s: %.1f MB so far", what, float64(size)/1e6))
			told = now
		}
	}
}
