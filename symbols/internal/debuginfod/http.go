package debuginfod

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func newHTTPClient(roots *x509.CertPool) *http.Client {
	// A server may take long to unpack a file, but not to answer at all.
	const connectTimeout, maxRedirects = 10 * time.Second, 10
	return &http.Client{
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			DialContext:     (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig: &tls.Config{RootCAs: roots},
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects {
				return errors.New("it redirects too often")
			}
			// The user's headers may hold a secret, which is for the server that they named.
			if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
				clear(next.Header)
			}
			return nil
		},
	}
}

// trustedRoots returns the system's certificate authorities or, in an empty container, Mozilla's.
// Importing x509roots/fallback would do the same, but parse them all at every start.
func trustedRoots() *x509.CertPool {
	pool := x509.NewCertPool()
	if system, err := x509.SystemCertPool(); err == nil && !system.Equal(pool) {
		return system
	}
	for root := range bundle.Roots() {
		if certificate, err := x509.ParseCertificate(root.Certificate); err == nil {
			pool.AddCertWithConstraint(certificate, root.Constraint)
		}
	}
	return pool
}

// get sends a request. Its errors leave out the address, which may hold a password.
func (c *Client) get(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, errors.New("it is not an http, https or file URL")
	}
	if err := addHeaders(request.Header); err != nil {
		return nil, err
	}
	if c.http == nil {
		c.http = newHTTPClient(trustedRoots())
	}
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		err = fmt.Errorf("%w; set SSL_CERT_FILE to a file with its authority's certificate", err)
	}
	return response, err
}

func addHeaders(header http.Header) error {
	path := os.Getenv("DEBUGINFOD_HEADERS_FILE")
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("DEBUGINFOD_HEADERS_FILE: %w", err)
	}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return nil
}
