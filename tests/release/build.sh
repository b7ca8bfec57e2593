#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# build.sh FOLDER: build the last release there from git history, unless that has been done.
#
# Its source goes to FOLDER/source unchanged. FOLDER/build has the layout of any build, with what
# the tests run: the library, sluice, sluiced, the echo examples, and our programs on its header.
set -euo pipefail

# Flags that are meant for this tree, such as -Werror, are not for the release.
unset CFLAGS LDFLAGS

commit=a53950aa3ea5330b058822238b2e0b4f8113c5f5
here=$(dirname "$(realpath "$0")")
folder=$(realpath -m "$1")

mkdir -p "$folder"
cd "$folder"
exec 9>lock
flock 9

skip() {
	echo "skipped: $*"
	[[ ${SLUICE_TEST_FULL-} != 1 ]] || exit 1
	exit 77
}

build_release() {
	local options=(--buildtype plain -Db_lto=false -Dauto_features=disabled) said

	said=$(git -C "$here" cat-file -t "$commit" 2>&1) ||
		skip "needs a clone whose history has the release, ${commit:0:7}: ${said%%$'\n'*}"
	rm -rf source build
	mkdir source
	git -C "$here/../.." archive "$commit" | tar --extract --directory source

	# The release predates DPDK 23.11, which moved logging and some bit operations out of the EAL.
	if pkg-config --atleast-version 23.11 libdpdk; then
		options+=("-Dc_args=$(pkg-config --cflags libdpdk) -include rte_bitops.h"
			"-Dc_link_args=-Wl,--push-state,--no-as-needed -lrte_log -Wl,--pop-state")
	fi
	if ! { meson setup build source "${options[@]}" &&
		ninja -C build apps/{sluice,sluiced/sluiced,examples/echo_{client,server}}; } &>log; then
		cat log
		exit 1
	fi
	touch built
}

[[ built -nt $here/build.sh ]] || build_release

mkdir -p build/tests/release
for name in peer sizeless; do
	program=build/tests/release/$name
	[[ $program -nt $here/$name.c ]] ||
		cc -std=c11 -O1 -Isource/core -o "$program" "$here/$name.c" -Lbuild/core -lsluice
done
