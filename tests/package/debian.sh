#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# debian.sh SUITE ROOT COMMAND...: run COMMAND in this tree, on a minimal Debian in the folder ROOT.
#
# If ROOT holds no system yet, it gets SUITE from the mirror that this machine's apt uses. Inside,
# the tree and its history are at their own paths, read-only, and ./dev builds in /build.
set -euo pipefail
PATH+=:/usr/sbin:/sbin

tree=$(realpath "$(dirname "$0")/../..")
suite=$1
root=$(realpath -m "$2")

fail() {
	echo "debian.sh: $*" >&2
	exit 1
}

bootstrap() {
	local mirror proxy=

	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	[[ -n $mirror ]] || fail "apt knows no Debian mirror; run apt-get update on a Debian system"
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	http_proxy=${proxy:-${http_proxy-}} debootstrap --variant=minbase "$suite" "$root" "$mirror" |
		sed '/^I: /d'

	apt-config dump Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/90host"
	cp /etc/hosts "$root/etc/"
	# No package may start a service here, and none need wait for the disk.
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
}

share() {
	mkdir -p "$root$1"
	mount --bind -o ro "$1" "$root$1"
}

# The tests make namespaces of their own, some of which the kernel refuses after a mere chroot.
enter() {
	local history

	mount --bind "$root" "$root"
	mount -t proc proc "$root/proc"
	mount --rbind /sys "$root/sys"
	mount --rbind /dev "$root/dev"
	share "$tree"
	if history=$(git -C "$tree" rev-parse --path-format=absolute --git-common-dir 2>/dev/null); then
		share "$history"
	fi
	printf '[safe]\n\tdirectory = *\n' >"$root/root/.gitconfig"

	cd "$root"
	pivot_root . mnt
	hash -r
	umount --lazy /mnt
	cd "$tree"
	env --ignore-environment HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin SLUICE_BUILD=/build \
		"http_proxy=${http_proxy-}" "https_proxy=${https_proxy-}" "$@"
}

((EUID == 0)) || fail "only root can set up and enter another system"
if [[ -z ${SLUICE_IN_ROOT-} ]]; then
	[[ -x $root/usr/sbin/policy-rc.d ]] || bootstrap
	SLUICE_IN_ROOT=1 exec unshare --mount --pid --kill-child bash "$0" "$@"
fi
enter "${@:3}"
