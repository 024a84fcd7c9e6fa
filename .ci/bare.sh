#!/bin/bash
# Runs the README's test command as on a fresh machine: as an ordinary user, in a root that has only Go and a C compiler.
#   .ci/bare.sh make        makes the root, if there is none
#   .ci/bare.sh COMMAND...  runs a command there, such as go test ./...
set -euo pipefail
cd "$(dirname "$0")/.."
root=${FPSTACK_TOOLS:-/opt/fpstack-tools}/bare
user=1000

if [ "$1" = make ]; then
	[ ! -d "$root" ] || exit 0
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	rm -rf "$root.part"
	unshare --mount debootstrap --variant=minbase --include=gcc,libc6-dev bookworm "$root.part" "$mirror" >/dev/null
	chroot "$root.part" useradd --uid $user user
	mv "$root.part" "$root"
	exit 0
fi

# The mounts, and whatever the tests leave running, end with the namespaces.
[ $$ = 1 ] || exec unshare --mount --pid --fork --kill-child "$PWD/.ci/bare.sh" "$@"

# Go and the sources keep their paths, so that what has been compiled outside serves here too.
read -r goroot modules cache < <(go env GOROOT GOMODCACHE GOCACHE | xargs)
chmod 755 "$root/root"
mount -t tmpfs -o mode=1777 none "$root/tmp"
mkdir -p "$root"{"$goroot","$modules","$cache","$PWD",/tmp/{cache,work,home}}
for dir in "$goroot" "$modules" "$PWD"; do
	mount --bind -o ro "$dir" "$root$dir"
done
mount -t overlay -o "lowerdir=$cache,upperdir=$root/tmp/cache,workdir=$root/tmp/work" none "$root$cache"
chown $user "$root/tmp/home" "$root$cache" "$root$cache"/*
mount -t proc none "$root/proc"
mount --rbind /dev "$root/dev"

# Unlike chroot, this leaves the tests free to make user namespaces.
mount --rbind "$root" "$root"
sources=$PWD
cd "$root"
pivot_root . mnt
umount --lazy /mnt
cd "$sources"
env -i HOME=/tmp/home PATH="$goroot/bin:/usr/bin:/bin" GOMODCACHE="$modules" GOCACHE="$cache" GOPROXY=off GOFLAGS="-buildvcs=false -count=1" \
	setpriv --reuid $user --regid $user --clear-groups "$@"
