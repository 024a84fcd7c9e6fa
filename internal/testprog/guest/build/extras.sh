#!/bin/sh
# Fetches what only the long tests need: for arm64, Debian's kernel with 16 KiB pages,
# Python, Java and Node.js; and zig, as a C compiler with a C library for loong64.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
guests=$tools/guests work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$guests/arm64-16k"
cd "$work"

# An apt of our own, which leaves the system's architectures as they are.
cat >apt.conf <<END
APT::Architecture "arm64"; APT::Architectures { "arm64"; }; APT::Sandbox::User "root";
Dir::State::Lists "$work/lists"; Dir::State::status "/dev/null"; Dir::Cache "$work";
END

# unpack NAME PACKAGE... makes a root for a guest out of packages and all that they need.
unpack() {
	root=$guests/$1
	shift
	apt-get -c apt.conf install -qq --download-only --no-install-recommends "$@"
	rm -rf "$root"
	for package in archives/*.deb; do
		dpkg-deb -x "$package" "$root"
	done
	rm archives/*.deb
}

apt-get -c apt.conf update -qq
apt-get -c apt.conf download -qq "$(apt-cache -c apt.conf depends linux-image-6.12-arm64-16k | awk '/Depends:/ { print $2; exit }')"
dpkg-deb --fsys-tarfile linux-image*.deb 2>/dev/null | tar -xO --occurrence --wildcards './boot/vmlinuz-*' >"$guests/arm64-16k/kernel"
unpack arm64-python python3.11-minimal libpython3.11-stdlib
unpack arm64-java openjdk-17-jre-headless

# Debian 12's Node.js is older than any that fpstack reads, so this is Debian 13's, from the same mirror. It brings a newer glibc.
mirror=$(apt-get -c apt.conf indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Label: Debian' | head -1)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
echo "Dir::Etc::SourceList \"$work/sources.list\"; Dir::Etc::SourceParts \"/dev/null\";" >>apt.conf
apt-get -c apt.conf update -qq
unpack arm64-node nodejs

[ -x "$tools/zig/bin/zig" ] || micromamba create -q -y -p "$tools/zig" -c conda-forge zig=0.14
