package php

import (
	"bytes"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/remote"
)

// sapi_globals has the script's name where a server has rewritten the path, as it does for most
// applications. What the client asked for is in the server's own record, the context.
const (
	// In a FastCGI request, the list of its variables.
	fastCGIVariables = 9320
	variableNameSize = 4
	variableName     = 8
	variableValue    = 24
	variableNext     = 40
	maxVariables     = 256

	// Apache's module has its request_rec, and that the first line of the request.
	apacheRequest, apacheFirstLine = 8, 48

	maxMethod, maxPath = 32, 256
	// firstCaptures is as many as a dump may need. A profile has no use for the request.
	firstCaptures = 8
)

// A requestSight is the request that a thread served when it was captured.
type requestSight struct {
	captures     int
	method, path []byte
	room         [maxMethod + 1 + maxPath + 1]byte
}

// read allocates nothing. running says that there are PHP frames.
func (s *requestSight) read(memory remote.Reader, sapi string, globals uint64, running bool) {
	s.method, s.path = nil, nil
	s.captures++
	if s.captures > firstCaptures || sapi == "cli" {
		return
	}
	var method, path uint64
	context, _ := memory.Word(globals + sapiContext)
	switch sapi {
	case "fpm-fcgi", "cgi-fcgi":
		method, path = fastCGIRequest(memory, context)
	case "apache2handler":
		method, _ = memory.Follow(context, apacheRequest, apacheFirstLine)
		path = method + uint64(len(copyUntil(s.room[:0:maxMethod], memory, method, " "))) + 1
	}
	if method == 0 && running {
		method, _ = memory.Word(globals + sapiMethod)
		path, _ = memory.Word(globals + sapiURI)
	}
	s.method = copyUntil(s.room[:0:maxMethod], memory, method, " ")
	// What follows a question mark may hold secrets, and is not even copied.
	s.path = copyUntil(s.room[maxMethod:maxMethod:maxMethod+maxPath+1], memory, path, " ?#")
}

func fastCGIRequest(memory remote.Reader, request uint64) (method, path uint64) {
	variable, _ := memory.Follow(request, fastCGIVariables)
	for i := 0; i < maxVariables && variable != 0 && (method == 0 || path == 0); i++ {
		data, ok := memory.View(variable, variableNext+8)
		if !ok {
			break
		}
		size, at, value := data.Uint32(variableNameSize), data.Word(variableName), data.Word(variableValue)
		variable = data.Word(variableNext)
		if size != uint32(len("REQUEST_METHOD")) && size != uint32(len("REQUEST_URI")) {
			continue
		}
		switch name, _ := memory.View(at, uint64(size)); string(name.Data) {
		case "REQUEST_METHOD":
			method = value
		case "REQUEST_URI":
			path = value
		}
	}
	return method, path
}

// copyUntil appends as much of a C string as there is room for, up to any of the stops.
func copyUntil(into []byte, memory remote.Reader, addr uint64, stops string) []byte {
	view, _ := memory.View(addr, uint64(cap(into))) // it may end with its mapping
	text, _, _ := bytes.Cut(view.Data, []byte{0})
	if end := bytes.IndexAny(text, stops); end >= 0 {
		text = text[:end]
	}
	return append(into, text...)
}

// String gives "GET /cart", or "" if there is no request.
func (s *requestSight) String() string {
	if s == nil || len(s.method) == 0 {
		return ""
	}
	path := string(s.path)
	// A request to a proxy has a whole URL, which may have a password.
	if _, rest, whole := strings.Cut(path, "://"); whole && !strings.HasPrefix(path, "/") {
		_, path, _ = strings.Cut(rest, "/")
		path = "/" + path
	}
	return strings.TrimSpace(string(s.method) + " " + printable.Cut(path, maxPath))
}
