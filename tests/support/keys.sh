# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Key files for a test script.

# Print a new line for one.
key_line() {
	echo "fleet $(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"
}

# keys_write FILE LINE...: in one step, since a program may be reading it.
keys_write() {
	(umask 077 && printf '%s\n' "${@:2}" >"$1.new")
	mv "$1.new" "$1"
}

# keys_use FILE: seal every program from here on, with one new key, which is also left in $key.
keys_use() {
	key=$(key_line)
	keys_write "$1" "$key"
	SLUICE_KEY_FILE=$(realpath "$1")
	export SLUICE_KEY_FILE
}
