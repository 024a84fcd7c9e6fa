#!/bin/sh
# The newest PHP, beside Debian's 8.2; or, given versions such as 8.1, those.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
for version in ${*:-8.5}; do
	[ -x "$tools/php-$version/bin/php" ] ||
		micromamba create -q -y -p "$tools/php-$version" -c conda-forge "php=$version"
done
