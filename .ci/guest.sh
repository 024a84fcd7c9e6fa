#!/bin/bash
# Runs the tests as on a fresh Ubuntu laptop, and a slow one: as an ordinary user, in the bare root, in an emulated guest with Yama at 1.
#   .ci/guest.sh build PACKAGE...  compiles the tests, and runs them once outside the guest so that their fixtures are built too
#   .ci/guest.sh run PACKAGE...    runs them in the guest
# TESTFLAGS is given to each test binary, such as -test.run=Hangs. With KEEP_SOURCES set, a build adds to the last one.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${FPSTACK_TOOLS:-/opt/fpstack-tools}
root=$tools/guests/bare
user=1000
[ $$ = 1 ] || exec unshare --mount --pid --fork --kill-child "$PWD/.ci/guest.sh" "$@"
action=$1
shift
packages=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' "$@" | sed "s|^$PWD/||" | xargs)
read -r goroot modules < <(go env GOROOT GOMODCACHE | xargs)
as_user="env -i HOME=/home/user PATH=$goroot/bin:/usr/bin:/bin GOMODCACHE=$modules GOPROXY=off GOFLAGS=-buildvcs=false"
as_user="$as_user setpriv --reuid $user --regid $user --clear-groups"

make_root() {
	rm -rf "$root.part"
	cp -a "$tools/bare" "$root.part"
	cp -a --parents "$goroot" "$modules" "$root.part"
	install -d -o $user "$root.part/home/user"
	chmod 755 "$root.part/root"
	mv "$root.part" "$root"
}

# tar rounds the files' times to seconds, as the disk image does, so that the fixtures stay up to date there.
copy_sources() {
	rm -rf "$root/src"
	mkdir "$root/src"
	git ls-files --cached --others --exclude-standard | tar -c -T - | tar -x -C "$root/src"
}

# runner prints a script that runs the test binaries, each in its package's directory.
runner() {
	cat <<-EOF
		failed=
		for package in $packages; do
			echo "== \$package"
			cd /src/\$package && ~/tests/\$package.test -test.timeout=1h ${TESTFLAGS:-} || failed="\$failed \$package"
		done
		echo "failed:\${failed:- none}"
		[ -z "\$failed" ]
	EOF
}

build() {
	[ -d "$root" ] || make_root
	[ -n "${KEEP_SOURCES:-}" ] || copy_sources
	mount -t proc none "$root/proc"
	mount --rbind /dev "$root/dev"
	mount --rbind "$root" "$root"
	cd "$root"
	pivot_root . mnt
	umount --lazy /mnt
	cd /src
	for package in $packages; do
		$as_user go test -c -vet=off -o "/home/user/tests/$package.test" "./$package"
	done
	$as_user sh -c "$(runner)"
}

run() {
	runner >"$root/run-tests"
	cat >"$root/init" <<-EOF
		#!/bin/sh
		mount -t proc none /proc
		mount -t sysfs none /sys
		mkdir -p /dev/pts /dev/shm
		mount -t devpts none /dev/pts
		mount -t tmpfs none /dev/shm
		perl -e 'socket S, 2, 2, 0; ioctl S, 0x8914, \$_ = pack "a16 s x22", "lo", 1' # the root has no ip to bring up the loopback with
		echo 1 >/proc/sys/kernel/yama/ptrace_scope
		echo "Linux \$(uname -r), Yama at \$(cat /proc/sys/kernel/yama/ptrace_scope)"
		$as_user sh /run-tests </dev/null 2>&1 | cat
		stty -echo # waits for the output
		echo b >/proc/sysrq-trigger
	EOF
	chmod +x "$root/init"
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	mke2fs -q -t ext4 -d "$root" "$work/disk" 16G >/dev/null
	qemu-system-x86_64 -nodefaults -display none -serial stdio -no-reboot -accel tcg -cpu max -m 4G \
		-drive "file=$work/disk,format=raw,cache=unsafe,if=none,id=root" -device nvme,drive=root,serial=root \
		-kernel "$tools/guests/amd64-oldest/kernel" \
		-append "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off no_timer_check" </dev/null | tee "$work/console"
	grep -q '^failed: none' "$work/console"
}

case $action in
build | run) "$action" ;;
*) sed -n '2,5s/^# //p' "$0" >&2 && exit 2 ;;
esac
