#!/bin/sh
# Installs Delve, which the tests compare Go's variables with.
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
[ -x "$tools/delve/bin/dlv" ] || micromamba create -q -y --no-deps -p "$tools/delve" -c conda-forge delve
