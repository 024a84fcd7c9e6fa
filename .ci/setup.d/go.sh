#!/bin/sh
# Installs the oldest Go that fpstack reads; or, given versions such as 1.22, those.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in ${*:-1.21}; do
	[ -x "$tools/go$version/bin/go" ] ||
		micromamba create -q -y --no-deps -p "$tools/go$version" -c conda-forge "go=$version"
done
