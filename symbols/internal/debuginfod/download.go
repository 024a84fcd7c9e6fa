package debuginfod

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const progressEvery = 2 * time.Second

// A serverError is a failure that the next request would meet too.
type serverError struct{ error }

// transfer returns the command that writes a URL's content to its standard output.
// Go's own HTTP and TLS would make fpstack half as large again, and slow every start.
func transfer(url string) (*exec.Cmd, error) {
	if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return nil, errors.New("it is not an http or https URL")
	}
	// The URL may hold a password, and any user can read a command's arguments.
	given := func(input string, cmd *exec.Cmd) (*exec.Cmd, error) {
		cmd.Stdin = strings.NewReader(input + "\n")
		return cmd, nil
	}
	if curl, err := exec.LookPath("curl"); err == nil {
		return given("url = "+strconv.Quote(url),
			exec.Command(curl, "--fail", "--silent", "--show-error", "--globoff", "--location", "--proto-redir", "=http,https", "--config", "-"))
	}
	if wget, err := exec.LookPath("wget"); err == nil {
		if withoutLogin(url) == url { // BusyBox's wget has no -i
			return exec.Command(wget, "-t", "1", "-O", "-", url), nil
		}
		return given(url, exec.Command(wget, "-t", "1", "-O", "-", "-i", "-"))
	}
	return nil, errors.New("downloading needs curl or wget; install one")
}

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
	if line := said.line(); strings.Contains(line, "error: 404") || strings.Contains(line, "404 Not Found") || strings.Contains(line, "ERROR 404") {
		return ErrNotFound
	} else if line != "" {
		return serverError{errors.New(line)}
	}
	return serverError{errors.New("the download was interrupted")}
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

// lastWords keeps the end of what a command says.
type lastWords struct{ text string }

func (w *lastWords) Write(p []byte) (int, error) {
	const keep = 512
	w.text += string(p)
	w.text = w.text[max(0, len(w.text)-keep):]
	return len(p), nil
}

func (w *lastWords) line() string {
	lines := strings.Split(strings.TrimSpace(w.text), "\n")
	for _, line := range lines {
		if strings.HasPrefix(line, "curl: ") { // advice may follow it
			return line
		}
	}
	return lines[len(lines)-1]
}
