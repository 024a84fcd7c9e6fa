#!/bin/sh
set -eu
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
[ -x "$tools/lint/bin/golangci-lint" ] ||
	micromamba create -q -y --no-deps -p "$tools/lint" -c conda-forge golangci-lint=2.12
