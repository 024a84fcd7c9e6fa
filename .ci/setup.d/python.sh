#!/bin/sh
# Installs the CPython series that neither Debian (3.11) nor pyenv has. 3.8 stands for those that fpstack does not read.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in 3.8 3.9 3.10 3.12 3.13 3.14 3.15; do
	set -- "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python3
	[ -x "$1" ] || [ -x "$tools/python-$version/bin/python3" ] ||
		micromamba create -q -y -p "$tools/python-$version" -c conda-forge "python=$version"
done
# A free-threaded build has other layouts. Its greenlet is newer than Debian's, too.
[ -x "$tools/python-3.14t/bin/python3" ] ||
	micromamba create -q -y -p "$tools/python-3.14t" -c conda-forge python-freethreading=3.14 greenlet
