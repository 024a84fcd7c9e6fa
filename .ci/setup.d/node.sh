#!/bin/sh
# The lines of Node.js after 20, which is the system's; or, given versions such as 23, those.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in ${*:-22 24 26}; do
	[ -x "$tools/node-$version/bin/node" ] ||
		micromamba create -q -y -p "$tools/node-$version" -c conda-forge "nodejs=$version"
done
