#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# abi.sh passes additions and fails all else, shown on a stand-in library with the real header.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir core

cat >original.c <<'END'
int sluice_open(const struct sluice_options *options, struct sluice_endpoint **ep,
		struct sluice_error *error) { return 0; }
int sluice_poll(struct sluice_endpoint *ep, struct sluice_event *events, size_t max) { return 0; }
int sluice_flush(struct sluice_endpoint *ep) { return 0; }
END

# abi check|renew SED_SCRIPT: on the header and the source as the script leaves them.
abi() {
	sed "$2" "$here/../../core/sluice.h" >core/sluice.h
	sed "$2" original.c >library.c
	cc -g -shared -fPIC -I. -include core/sluice.h library.c "$here/enums.c" -o library.so || exit
	"$here/abi.sh" "$1" library.so core/sluice.h .
}

# passes NAME SED_SCRIPT
passes() {
	echo "== $1"
	abi check "$2"
}

# fails NAME SED_SCRIPT TEXT: and the report holds TEXT.
fails() {
	echo "== $1"
	if abi check "$2" >report; then
		echo "passed, and should have failed"
		exit 1
	fi
	grep -F "$3" report
}

# append TYPE TEXT: a sed script that puts TEXT last in TYPE.
append() {
	echo "/^$1 {/,/^};/s/^};/$2 };/"
}

abi renew ''
grown=$(append 'struct sluice_options' 'uint64_t added;')

passes 'no change' ''
passes 'a new function' '/^int sluice_flush.*}/a int sluice_added(void) { return 0; }'
passes 'a new constant' '/^#define SLUICE_H/a #define SLUICE_ADDED 1'
passes 'a new kind of event' "$(append 'enum sluice_event_type' SLUICE_EVENT_ADDED)"
passes 'a new last option' "$grown"

fails 'a function removed' '/^int sluice_flush/d' '1 Removed function'
fails 'a parameter changed' 's/events, size_t max)/events, int max)/' sluice_poll
fails 'a fixed struct grown' "$(append 'struct sluice_event' 'uint64_t added;')" 'size changed'
fails 'an option inserted' 's/uint32_t max_peers;/uint64_t added; &/' 'offset changed'
fails 'an option narrowed behind a new one' \
	"$grown; s/uint32_t max_peers;/uint16_t max_peers;/" max_peers
fails 'events renumbered' 's/^\tSLUICE_EVENT_MESSAGE\b/SLUICE_EVENT_ADDED = 99, &/;
	s/\(SLUICE_EVENT_MESSAGE\) = [0-9]*/\1/' SLUICE_EVENT_MESSAGE
fails 'a constant changed' 's/^#define SLUICE_ADDRESS_MAX .*/&0/' SLUICE_ADDRESS_MAX
