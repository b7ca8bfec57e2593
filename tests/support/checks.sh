# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# How a test script fails, and how it waits.

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

# await WHAT COMMAND...: until COMMAND succeeds.
await() {
	local deadline=$((SECONDS + 30))

	until "${@:2}"; do
		((SECONDS < deadline)) || fail "gave up waiting for $1"
		sleep 0.02
	done
}
