package diagnose

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	listening = "listening on "
	// maxSocketTable bounds what is read of a table: some 28,000 sockets, those that listen first.
	maxSocketTable = 4 << 20
)

// socket describes a socket by its addresses.
func (t *target) socket(fd int32, inode string) string {
	for _, table := range t.sockets {
		if what := table[inode]; what != "" {
			return what
		}
	}
	// The kernel walks a large hash table to list sockets, so read only the one list that can hold this one.
	var name [32]byte
	n, err := unix.Getxattr(fmt.Sprint(t.proc.Path, "/fd/", fd), "system.sockprotoname", name[:])
	if err != nil {
		return "socket"
	}
	protocol := strings.ToLower(strings.TrimRight(string(name[:n]), "\x00"))
	table, _, _ := strings.Cut(strings.Replace(protocol, "v6", "6", 1), "-")
	if t.sockets[table] == nil && slices.Contains([]string{"tcp", "tcp6", "udp", "udp6", "unix"}, table) {
		t.sockets[table] = parseSockets(table, readAtMost(t.proc.Path+"/net/"+table, maxSocketTable))
	}
	if what := t.sockets[table][inode]; what != "" {
		return what
	}
	return table + " socket"
}

// readAtMost returns the whole lines within the first limit bytes of a file.
func readAtMost(path string, limit int64) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(text[:bytes.LastIndexByte(text, '\n')+1])
}

// parseSockets describes each socket of a file under /proc/net, by inode.
func parseSockets(table, text string) map[string]string {
	const tcpListen, unixListen = "0A", "00010000"
	sockets := map[string]string{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if table == "unix" && len(fields) >= 7 {
			prefix := "unix socket "
			if fields[3] == unixListen && len(fields) > 7 {
				prefix = listening
			}
			sockets[fields[6]] = strings.TrimSpace(prefix + strings.Join(fields[7:], " "))
		}
		if table == "unix" || len(fields) < 10 {
			continue
		}
		local, remote, inode := parseEndpoint(fields[1]), parseEndpoint(fields[2]), fields[9]
		switch protocol := strings.TrimSuffix(table, "6"); {
		case !local.IsValid():
		case fields[3] == tcpListen:
			sockets[inode] = listening + local.String()
		case remote.Port() == 0:
			sockets[inode] = protocol + " " + local.String()
		default:
			sockets[inode] = protocol + " " + local.String() + " to " + remote.String()
		}
	}
	return sockets
}

// parseEndpoint reads "0100007F:18EB". The kernel prints an address as little-endian 32-bit words.
func parseEndpoint(text string) netip.AddrPort {
	hostText, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(hostText)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	host, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(host.Unmap(), uint16(port))
}
