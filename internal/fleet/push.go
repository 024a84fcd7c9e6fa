package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/pprof"
)

// A Pusher sends a directory's unsent periods to Pyroscope's ingest API, oldest first.
type Pusher struct {
	URL         *url.URL
	Labels      map[string]string
	Credentials string // a file; if empty, the environment has them
	Dir         string
	Say         func(string)

	client  http.Client
	trouble string // what was last said, so that an outage is one line
}

const (
	pushTimeout          = 30 * time.Second
	firstRetry, maxRetry = time.Second, 5 * time.Minute
)

// ParseURL checks the address of a server. Its errors do not repeat it, since it may hold a password.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("--push takes a URL such as http://pyroscope:4040")
	case u.User != nil:
		return nil, errors.New("--push takes no password in its URL, where every user could see it; set FPSTACK_PUSH_CREDENTIALS, or give --push-credentials FILE")
	}
	return u, nil
}

var (
	labelName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_.]*$`) })
	// reserved is what the name parameter's own syntax uses.
	reserved = "{},="
)

// ParseLabel checks "KEY=VALUE".
func ParseLabel(text string) (key, value string, err error) {
	const longest = 1024
	key, value, _ = strings.Cut(text, "=")
	if !labelName().MatchString(key) || value == "" || strings.ContainsAny(value, reserved) || len(text) > longest || printable.Text(value) != value {
		return "", "", fmt.Errorf("%q is not a label: use KEY=VALUE, with letters, digits, _ and . in the key, and none of %s in the value", text, reserved)
	}
	return key, value, nil
}

// nameSafe keeps the characters that a service's name may have.
func nameSafe(text string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_./", r)) {
			return r
		}
		return '_'
	}, text)
}

// series gives "service{key=value,...}".
func (p *Pusher) series(service string) string {
	host, _ := os.Hostname()
	labels := map[string]string{"service_name": nameSafe(service), "hostname": nameSafe(host)}
	maps.Copy(labels, p.Labels)
	service = nameSafe(cmp.Or(labels["service_name"], "unknown"))
	delete(labels, "service_name")
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return service + "{" + strings.Join(pairs, ",") + "}"
}

// Run sends what is there, and again at each token. It ends, after a last try, once more is closed.
func (p *Pusher) Run(ctx context.Context, more <-chan struct{}) {
	var pause time.Duration
	for {
		wanted, err := p.flush(ctx)
		var retry <-chan time.Time
		if err == nil {
			pause = 0
		} else {
			pause = min(max(2*pause, firstRetry, wanted), maxRetry)
			retry = time.After(pause)
		}
		if !await(more, retry) {
			_, _ = p.flush(ctx) // what is left is for the next run
			return
		}
	}
}

// await waits for the retry if there is one, and else for a token. It reports false once there will be no more.
func await(more <-chan struct{}, retry <-chan time.Time) bool {
	for {
		select {
		case _, open := <-more:
			if !open || retry == nil {
				return open
			}
		case <-retry:
			return true
		}
	}
}

// flush sends until all is sent or one fails. The server may then have asked for a pause.
func (p *Pusher) flush(ctx context.Context) (pause time.Duration, err error) {
	entries, _, _ := archive.List(p.Dir)
	for _, e := range entries {
		if e.Kind != archive.Unsent {
			continue
		}
		pause, err := p.send(ctx, e.Path)
		_, hopeless := errors.AsType[rejected](err)
		switch {
		case err == nil && p.trouble != "":
			p.trouble = ""
			p.Say("pushing to " + p.URL.Host + " again")
		case hopeless:
			p.complain(err.Error() + "; such periods are not sent again")
		case err != nil:
			if !errors.Is(ctx.Err(), context.Canceled) {
				p.complain(err.Error() + "; periods wait in " + p.Dir)
			}
			return pause, err
		}
		_ = os.Remove(e.Path) // or else it is sent twice
	}
	return 0, nil
}

func (p *Pusher) complain(line string) {
	if line != p.trouble {
		p.trouble = line
		p.Say("cannot push to " + p.URL.Host + ": " + line)
	}
}

// rejected is a failure that lies in the period itself, so that to send it again would not help.
type rejected struct{ error }

func (p *Pusher) send(ctx context.Context, path string) (pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	request, err := p.request(ctx, path)
	if err != nil {
		return 0, err
	}
	// A redirect would take the credentials and the profile to a server that the user did not name.
	p.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := p.client.Do(request)
	if err != nil {
		return 0, rootCause(err)
	}
	defer response.Body.Close()
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	// The server's own words are left out, since they may repeat the credentials.
	status := fmt.Sprintf("it answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch code := response.StatusCode; {
	case code/100 == 2:
		return 0, nil
	case code/100 == 3:
		return 0, errors.New(status + ", and no redirect is followed: give the final URL")
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return 0, errors.New(status + ": check the credentials and FPSTACK_PUSH_TENANT")
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		return 0, rejected{errors.New(status + ", as for a period that is too old or too large, or has too many labels")}
	}
	return time.Duration(min(seconds, int(maxRetry/time.Second))) * time.Second, errors.New(status)
}

// rootCause leaves out the URL and the ports, which differ at each try.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (p *Pusher) request(ctx context.Context, path string) (*http.Request, error) {
	profile, err := report.ReadFile(path)
	if err != nil {
		return nil, rejected{fmt.Errorf("%s: %w", path, err)}
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("profile", "profile.pprof")
	if err == nil {
		err = cmp.Or(pprof.Write(part, Public(profile)), form.Close())
	}
	if err != nil {
		return nil, err
	}
	u := p.URL.JoinPath()
	if !strings.HasSuffix(u.Path, "/ingest") {
		u = u.JoinPath("ingest")
	}
	query := u.Query()
	for key, value := range map[string]any{
		"name": p.series(profile.Title), "from": profile.Start.UnixNano(), "until": profile.Start.Add(profile.Duration).UnixNano(),
		"sampleRate": int(time.Second / max(profile.Period, 1)), "spyName": "fpstack", "units": "samples", "aggregationType": "sum",
	} {
		query.Set(key, fmt.Sprint(value))
	}
	u.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), &body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", form.FormDataContentType())
	return request, p.Authorize(request.Header)
}

// Authorize adds the credentials, which are USER:PASSWORD or a token. A file is read each time, since secrets are rotated.
func (p *Pusher) Authorize(header http.Header) error {
	secret := os.Getenv("FPSTACK_PUSH_CREDENTIALS")
	if p.Credentials != "" {
		text, err := os.ReadFile(p.Credentials)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", p.Credentials, errors.Unwrap(err))
		}
		secret = string(text)
	}
	secret = strings.TrimSpace(secret)
	switch {
	case strings.ContainsFunc(secret, unicode.IsControl):
		return errors.New("the credentials must be one line: USER:PASSWORD, or a token")
	case strings.Contains(secret, ":"):
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(secret)))
	case secret != "":
		header.Set("Authorization", "Bearer "+secret)
	}
	if tenant := os.Getenv("FPSTACK_PUSH_TENANT"); tenant != "" {
		header.Set("X-Scope-OrgID", tenant)
	}
	return nil
}
