#!/bin/sh
# The oldest C library that the tests link against. .ci/unpack.sh gets the newest.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
[ -d "$tools/glibc-2.28/x86_64-conda-linux-gnu" ] ||
	micromamba create -q -y --no-deps -p "$tools/glibc-2.28" -c conda-forge sysroot_linux-64=2.28
