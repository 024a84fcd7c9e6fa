package debuginfod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const progressEvery = 2 * time.Second

// A serverError is a failure that the next request would meet too.
type serverError struct{ error }

// download copies a URL's content within the limits of time, and reports its progress.
func (c *Client) download(url, what string, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	var size atomic.Int64
	done := make(chan error, 1)
	go func() { done <- c.receive(ctx, url, to, &size) }()

	ticker := time.NewTicker(progressEvery / 8)
	defer ticker.Stop()
	start := time.Now()
	heard, told := start, start
	var seen int64
	for {
		var err error
		finished := false
		select {
		case err = <-done:
			finished = true
		case <-ticker.C:
		}
		if received := size.Load(); received > seen {
			if seen == 0 {
				c.progress("downloading " + what)
				told = time.Now()
			}
			seen, heard = received, time.Now()
		}
		switch {
		case finished && err == nil:
			return nil
		case finished:
			return cmp.Or(context.Cause(ctx), err)
		case time.Since(heard) > c.silence:
			cancel(serverError{fmt.Errorf("it sent nothing for %v; raise DEBUGINFOD_TIMEOUT to wait longer", c.silence)})
		case time.Since(start) > c.total:
			cancel(serverError{fmt.Errorf("the download took over %v; raise DEBUGINFOD_MAXTIME to wait longer", c.total)})
		case time.Since(told) >= progressEvery:
			c.progress(fmt.Sprintf("waiting for %s: %.1f MB so far", what, float64(seen)/1e6))
			told = time.Now()
		}
	}
}

// receive copies a URL's content within the limit of size, and counts it as it comes.
func (c *Client) receive(ctx context.Context, url string, to io.Writer, size *atomic.Int64) error {
	response, err := c.get(ctx, url)
	if err != nil {
		return serverError{err}
	}
	defer response.Body.Close()
	if code := response.StatusCode; code == http.StatusNotFound {
		return ErrNotFound
	} else if code != http.StatusOK {
		return serverError{fmt.Errorf("it answered %d %s", code, http.StatusText(code))}
	}
	buffer := make([]byte, 64<<10)
	for {
		n, err := response.Body.Read(buffer)
		if size.Add(int64(n)) > c.maxSize {
			return fmt.Errorf("the file is over %d bytes; raise DEBUGINFOD_MAXSIZE", c.maxSize)
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return serverError{fmt.Errorf("the download was interrupted: %w", err)}
		}
	}
}
