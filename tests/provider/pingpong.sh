#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# libfabric's fi_pingpong between two hosts, with its data checks and no setting of ours.
#
#   pingpong.sh PROVIDER [SLUICE]
#
# Given the sluice command, it makes a key, and the hosts have that one setting.

# shellcheck source=tests/system/bed.sh
source "$(dirname "$0")/../system/bed.sh"

command -v fi_pingpong >/dev/null || skip "needs fi_pingpong, from libfabric-bin"
provider=$(realpath "$1")
sluice=${2:+$(realpath "$2")}

exports=$(nm --dynamic --defined-only --format=just-symbols "$provider" | grep -v '^__odr_asan')
[[ $exports == fi_prov_ini ]] || fail "the provider exports more than its entry point: $exports"

# A sanitized provider needs its runtime loaded first, and the program's leaks are not ours.
runtime=$(ldd "$provider" | awk '/libasan/ { print $3 }')
pingpong=(env -u SLUICE_DEV "LD_PRELOAD=$runtime" ASAN_OPTIONS=detect_leaks=0
	"FI_PROVIDER_PATH=$(dirname "$provider")" FI_LOG_LEVEL=info FI_LOG_PROV=sluice
	fi_pingpong -p sluice -e rdm -c -I 2)

listening() {
	[[ -n $(on a ss -Hltn "sport = $1") ]]
}

bed_build 1
# A host whose route prefers its second address must still be seen at the one that it publishes.
ip -n b address add 198.18.2.3/24 dev eth0
ip -n b route replace default via 198.18.2.1 src 198.18.2.3

if [[ $sluice ]]; then
	"$sluice" keygen pair >keys
	export SLUICE_KEY_FILE=$PWD/keys SLUICE_KEY_LOG=$PWD/key-log
fi

port=47000
for mode in msg tagged; do
	for bytes in 8 65536; do
		options=(-m "$mode" -S "$bytes")
		((++port))
		spawn a "${pingpong[@]}" "${options[@]}" -B "$port" >server 2>&1
		await "the server" listening "$port"
		on b "${pingpong[@]}" "${options[@]}" -P "$port" "$(address_of a)" >client 2>&1 ||
			fail "the client of ${options[*]}: $(<client)"
		wait $! || fail "the server of ${options[*]}: $(<server)"
		for log in server client; do
			grep -q 'counters: .* messages_received=[1-9].* peers_opened=1 peers_failed=0' "$log" ||
				fail "the $log's counters are wrong for ${options[*]}: $(<"$log")"
		done
	done
done

[[ $sluice ]] || exit 0

# A key for each direction of the four connections.
(($(sort -u key-log | wc -l) == 8)) || fail "not every connection was sealed"

# A caller that is seen at another's address must not pass for the rank there.
on router nft 'add table ip relay
	add chain ip relay out { type nat hook postrouting priority 100; }
	add rule ip relay out ip protocol udp oifname to-a masquerade'
spawn a "${pingpong[@]}" -S 8 -B $((++port)) >server 2>&1
await "the server" listening "$port"
spawn b "${pingpong[@]}" -S 8 -P "$port" "$(address_of a)" >client 2>&1
await "the server to turn the caller away" grep -q 'caller from 198.18.1.1:.* does not have' server
