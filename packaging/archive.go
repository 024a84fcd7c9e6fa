package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"time"
)

// archive unpacks into one directory, which has the layout of /usr/local.
func (r *release) archive() file {
	name := fmt.Sprintf("fpstack-%s-linux-%s", r.version, r.arch)
	return file{name: name + ".tar.gz", content: gzipped(tarred(name+"/", r.files, r.date))}
}

// tarred puts each file under prefix, after an entry for each directory above it, which dpkg needs.
func tarred(prefix string, files []file, date time.Time) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	add := func(kind byte, name string, mode int64, content []byte) {
		must(archive.WriteHeader(&tar.Header{
			Format: tar.FormatGNU, Typeflag: kind, Name: name, Mode: mode,
			Size: int64(len(content)), ModTime: date, Uname: "root", Gname: "root",
		}))
		_, err := archive.Write(content)
		must(err)
	}
	made := map[string]bool{}
	for _, f := range files {
		name := prefix + f.name
		for i := range name {
			if dir := name[:i+1]; name[i] == '/' && !made[dir] {
				made[dir] = true
				add(tar.TypeDir, dir, 0o755, nil)
			}
		}
		mode := int64(0o644)
		if f.executable {
			mode = 0o755
		}
		add(tar.TypeReg, name, mode, f.content)
	}
	must(archive.Close())
	return out.Bytes()
}

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(content)
	must(err)
	must(w.Close())
	return out.Bytes()
}

// must is for writes to memory, which fail only by a mistake of ours.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
