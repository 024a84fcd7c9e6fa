#!/bin/sh
# The oldest and the newest JDK that fpstack reads, beside Debian's 17; or, given versions such as 21, those.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in ${*:-8 25}; do
	[ -x "$tools/java-$version/bin/java" ] ||
		micromamba create -q -y -p "$tools/java-$version" -c conda-forge "openjdk=$version"
done
