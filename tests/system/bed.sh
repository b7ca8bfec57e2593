# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Two hosts and a Linux router, each a network namespace:
#
#   a: eth0 198.18.1.2 --- to-a 198.18.1.1 :router: to-b 198.18.2.1 --- b: eth0 198.18.2.2
#
# Sourcing this starts the script again inside namespaces of its own, so that its interfaces, files
# and processes all end with it, however it ends.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# shellcheck source=tests/support/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/checks.sh"

skip() {
	[[ -z ${SLUICE_TEST_FULL-} ]] || fail "a full run skips nothing, and this $*"
	echo "SKIP: $*"
	exit 77
}

if [[ -z ${SLUICE_IN_BED-} ]]; then
	isolate=(unshare --net --pid --mount-proc --kill-child)
	"${isolate[@]}" true 2>/dev/null || skip "needs root, to make network namespaces"
	SLUICE_IN_BED=1 exec "${isolate[@]}" bash "$0" "$@"
fi
trap 'exit 1' INT TERM

declare -A subnet=([a]=198.18.1 [b]=198.18.2)

# on HOST COMMAND...
on() {
	ip netns exec "$@"
}

# spawn HOST COMMAND...: in the background, with $! the command's own process.
spawn() {
	ip netns exec "$@" &
}

address_of() {
	echo "${subnet[$1]}.2"
}

# offloads on|off. Off gives frames as on a wire: cut to the MTU, with finished checksums.
offloads() {
	local host

	for host in a b; do
		on "$host" ethtool -K eth0 tx "$1" tso "$1" gso "$1" tx-udp-segmentation "$1"
		on router ethtool -K "to-$host" tx "$1" tso "$1" gso "$1" tx-udp-segmentation "$1"
	done >/dev/null
}

# link_mtu HOST BYTES: of both ends of its link.
link_mtu() {
	ip -n "$1" link set eth0 mtu "$2"
	ip -n router link set "to-$1" mtu "$2"
}

# rule CHAIN RULE: add to the router's `forward` or `output` chain.
rule() {
	on router nft "add rule ip faults $*"
}

heal() {
	on router nft flush table ip faults
}

# lose PERCENT: of forwarded packets, each way.
lose() {
	rule forward "numgen random mod 100 < $1 counter drop"
}

# Require that each rule with a counter has met a packet, so that its fault did happen.
expect_faults() {
	on router nft --json list table ip faults |
		jq -e '[.. | .counter? // empty | .packets] | length > 0 and min > 0' >/dev/null ||
		fail "a fault never happened: $(on router nft list table ip faults)"
}

# bed_build QUEUES: also moves to a scratch folder.
bed_build() {
	local host queues=(numtxqueues "$1" numrxqueues "$1")

	mount -t tmpfs -o mode=755 bed /run
	cd /run
	ip netns add router
	on router sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
	for host in a b; do
		ip netns add "$host"
		ip -n router link add "to-$host" "${queues[@]}" type veth \
			peer name eth0 "${queues[@]}" netns "$host"
		ip -n router address add "${subnet[$host]}.1/24" dev "to-$host"
		ip -n router link set "to-$host" up
		ip -n "$host" address add "$(address_of "$host")/24" dev eth0
		ip -n "$host" link set lo up
		ip -n "$host" link set eth0 up
		ip -n "$host" route add default via "${subnet[$host]}.1"
	done
	on router nft 'add table ip faults
		add chain ip faults forward { type filter hook forward priority 0; }
		add chain ip faults output { type filter hook output priority 0; }'
	offloads off
}
