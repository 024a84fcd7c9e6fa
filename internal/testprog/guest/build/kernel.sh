#!/bin/sh
# Builds a small kernel for a guest that Debian 12 has none for.
#   kernel.sh loong64|arm64-64k [SOURCE_DIRECTORY]
# It takes clang-19, lld-19, llvm-19, make, flex, bison and bc, and without a directory, linux-source-6.12.
set -eu
name=$1 here=$(cd "$(dirname "$0")" && pwd)
guests=${FPSTACK_TOOLS:-/opt/fpstack-tools}/guests
case $name in
loong64) arch=loongarch target=vmlinux image=vmlinux ;;
arm64-64k) arch=arm64 target=Image image=arch/arm64/boot/Image ;;
*) echo "kernel.sh: no kernel is called $name" >&2 && exit 2 ;;
esac

work=${TMPDIR:-/tmp}/fpstack-kernels
source=${2:-$work/linux-source-6.12}
out=$work/$name
mkdir -p "$out/arch/$arch/boot/dts" "$guests/$name"
[ -d "$source" ] || tar -xf /usr/src/linux-source-6.12.tar.xz -C "$work"
[ "$name" != loong64 ] || cp "$here/virt.dts" "$out/arch/$arch/boot/dts/"
cat "$here/common.config" "$here/$name.config" >"$out/wanted.config"
# With no INET, 6.12.122 does not link, for want of a function that nothing then reaches.
echo '#pragma redefine_extname __reqsk_free kfree' >"$out/unreached.h"

build() { make -s -C "$source" -j"${JOBS:-$(nproc)}" O="$out" ARCH=$arch LLVM=-19 HOSTCC=cc HOSTLDFLAGS= "$@"; }
build KCONFIG_ALLCONFIG="$out/wanted.config" allnoconfig
build "CFLAGS_request_sock.o=-include $out/unreached.h" $target
cp "$out/$image" "$guests/$name/kernel"
