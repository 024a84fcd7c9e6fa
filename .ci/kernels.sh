#!/bin/sh
# Unpacks the kernels that the guests boot: Debian's own, for x86-64 and for arm64.
set -eu
guests=${FPSTACK_TOOLS:-/opt/fpstack-tools}/guests

# unpack NAME PACKAGE PATTERN takes one file out of a package, and installs nothing.
unpack() {
	[ ! -s "$guests/$1/kernel" ] || return 0
	mkdir -p "$guests/$1"
	cd "$guests/$1"
	apt-get download -qq -o APT::Sandbox::User=root "$2"
	dpkg-deb --fsys-tarfile ./*.deb 2>/dev/null | tar -xO --occurrence --wildcards "$3" >kernel.part
	mv kernel.part kernel
	rm ./*.deb
}

unpack amd64 "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')" './boot/vmlinuz-*'
unpack arm64 debian-installer-12-netboot-arm64 '*/text/debian-installer/arm64/linux'
