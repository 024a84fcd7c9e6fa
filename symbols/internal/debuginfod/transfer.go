package debuginfod

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// transfer returns the command that writes a URL's content to its standard output.
// Go's own HTTP and TLS would make fpstack half as large again, and slow every start.
// A password or a header goes by standard input, since any user can read a command's arguments.
func transfer(url string) (*exec.Cmd, error) {
	if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return nil, errors.New("it is not an http, https or file URL")
	}
	headers, err := extraHeaders()
	if err != nil {
		return nil, err
	}
	if curl, err := exec.LookPath("curl"); err == nil {
		config := "url = " + strconv.Quote(url) + "\n"
		for _, header := range headers {
			config += "header = " + strconv.Quote(header) + "\n"
		}
		// A server may take long to unpack a file, but not to answer at all.
		cmd := exec.Command(curl, "--fail", "--silent", "--show-error", "--globoff", "--connect-timeout", "10",
			"--location", "--proto-redir", "=http,https", "--config", "-")
		cmd.Stdin = strings.NewReader(config)
		return cmd, nil
	}
	wget, err := exec.LookPath("wget")
	switch {
	case err != nil:
		return nil, errors.New("downloading needs curl or wget; install one")
	case len(headers) > 0:
		return nil, errors.New("DEBUGINFOD_HEADERS_FILE needs curl; install it")
	case withoutLogin(url) == url: // BusyBox's wget has no -i
		return exec.Command(wget, "-t", "1", "-O", "-", url), nil
	}
	cmd := exec.Command(wget, "-t", "1", "-O", "-", "-i", "-")
	cmd.Stdin = strings.NewReader(url + "\n")
	return cmd, nil
}

func extraHeaders() (headers []string, err error) {
	path := os.Getenv("DEBUGINFOD_HEADERS_FILE")
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("DEBUGINFOD_HEADERS_FILE: %w", err)
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); strings.Contains(line, ":") {
			headers = append(headers, line)
		}
	}
	return headers, nil
}

// lastWords keeps the end of what curl or wget says.
type lastWords struct{ text string }

func (w *lastWords) Write(p []byte) (int, error) {
	const keep = 1024
	w.text += string(p)
	w.text = w.text[max(0, len(w.text)-keep):]
	return len(p), nil
}

// failure picks the line that gives the cause. Advice may follow it, such as to check no certificates.
func (w *lastWords) failure() error {
	lines := strings.Split(strings.TrimSpace(w.text), "\n")
	cause := lines[len(lines)-1]
	for _, line := range lines {
		if strings.HasPrefix(line, "curl: ") || strings.Contains(line, "ERROR") {
			cause = line
			break
		}
	}
	switch {
	case strings.Contains(cause, "error: 404"), strings.Contains(cause, "ERROR 404"), strings.Contains(cause, "404 Not Found"):
		return ErrNotFound
	case cause == "":
		cause = "the download was interrupted"
	}
	return serverError{errors.New(cause)}
}
