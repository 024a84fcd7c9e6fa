#!/bin/sh
# The newest Ruby, beside Debian's 3.1; or, given versions such as 3.3, those.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in ${*:-4.0}; do
	[ -x "$tools/ruby-$version/bin/ruby" ] ||
		micromamba create -q -y -p "$tools/ruby-$version" -c conda-forge "ruby=$version"
done
