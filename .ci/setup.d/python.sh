#!/bin/sh
# The CPython series that neither Debian nor pyenv has here.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in 3.14 3.15; do
	[ -x "$tools/python-$version/bin/python3" ] ||
		micromamba create -q -y -p "$tools/python-$version" -c conda-forge "python=$version"
done
