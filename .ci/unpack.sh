#!/bin/sh
# Unpacks the Debian packages that the tests use but must not install: the guests' kernels,
# and from Debian's other suites the oldest kernel and the newest C library.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
options=

# use_suite SUITE points apt at another suite of this machine's mirror, with lists of its own.
use_suite() {
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	mkdir -p "$1/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$1.list"
	options="-o Dir::Etc::SourceList=$work/$1.list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$work/$1"
	options="$options -o Dir::Cache=$work -o Dir::State::status=/dev/null -o Acquire::Languages=none"
	apt-get $options -qq -o APT::Sandbox::User=root update
}

download() { apt-get $options -qq -o APT::Sandbox::User=root download "$@"; }

# kernel NAME PACKAGE PATTERN takes a guest's kernel out of a package.
kernel() {
	download "$2"
	dpkg-deb --fsys-tarfile ./*.deb 2>/dev/null | tar -xO --occurrence --wildcards "$3" >kernel
	install -D -m 644 kernel "$tools/guests/$1/kernel"
	rm ./*.deb
}

# unpack NAME PACKAGE... makes a tree of packages.
unpack() {
	name=$1
	shift
	download "$@"
	for package in ./*.deb; do
		dpkg-deb -x "$package" "$name"
	done
	mv "$name" "$tools/$name"
	rm ./*.deb
}

if [ ! -s "$tools/guests/arm64/kernel" ]; then
	kernel arm64 debian-installer-12-netboot-arm64 '*/text/debian-installer/arm64/linux'
fi
if [ ! -s "$tools/guests/amd64-oldest/kernel" ]; then
	use_suite bullseye
	kernel amd64-oldest "$(apt-cache $options depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')" './boot/vmlinuz-*'
fi
if [ ! -d "$tools/glibc-newest" ]; then
	use_suite unstable
	unpack glibc-newest libc6 libc6-dev
	ln -s usr/lib64 "$tools/glibc-newest/lib64"
fi
