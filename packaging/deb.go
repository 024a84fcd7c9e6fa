package main

import (
	"crypto/md5"
	"fmt"
	"strings"
)

const control = `Package: fpstack
Version: %s
Architecture: %s
Maintainer: The fpstack authors
Installed-Size: %d
Section: devel
Priority: optional
Description: stack dumper and sampler that needs nothing but ptrace
 fpstack prints every thread's stack and why it waits, samples where time
 goes, and takes a stack at each call of a function. It reads native code,
 Go, Python and Node.js, live or in a core file.
`

// deb lays the release out as deb(5) says: an ar archive of a version and two tar files.
func (r *release) deb() file {
	var installed []file
	var sums []byte
	var kibibytes int
	for _, f := range r.files {
		f = debianPlace(f)
		installed = append(installed, f)
		sums = fmt.Appendf(sums, "%x  usr/%s\n", md5.Sum(f.content), f.name)
		kibibytes += (len(f.content) + 1023) / 1024
	}
	version := debianVersion(r.version)
	metadata := []file{
		{name: "control", content: fmt.Appendf(nil, control, version, r.arch, kibibytes)},
		{name: "md5sums", content: sums},
	}
	out := []byte("!<arch>\n")
	for _, member := range []file{
		{name: "debian-binary", content: []byte("2.0\n")},
		{name: "control.tar.gz", content: gzipped(tarred("./", metadata, r.date))},
		{name: "data.tar.gz", content: gzipped(tarred("./usr/", installed, r.date))},
	} {
		out = fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", member.name, r.date.Unix(), 0, 0, "100644", len(member.content))
		if out = append(out, member.content...); len(out)%2 == 1 {
			out = append(out, '\n')
		}
	}
	return file{name: fmt.Sprintf("fpstack_%s_%s.deb", version, r.arch), content: out}
}

// debianPlace puts a file where Debian looks for it.
func debianPlace(f file) file {
	switch f.name {
	case manPath:
		f.name, f.content = f.name+".gz", gzipped(f.content)
	case noticesPath:
		f.name = docDir + "copyright" // the one document that slim images keep
	default:
		f.name = strings.Replace(f.name, "zsh/site-functions", "zsh/vendor-completions", 1)
	}
	return f
}

// debianVersion keeps the order of Go's versions, in which 1.2.0-rc1 comes before 1.2.0.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.Replace(version, "-", "~", 1), "-", ".")
}
