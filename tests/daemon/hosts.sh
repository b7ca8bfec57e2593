#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Daemons on hosts of their own.
#
#   hosts.sh SLUICED conformance PROGRAM
#   hosts.sh SLUICED restarts SLUICE DEVICE_A DEVICE_B COUNT
# shellcheck source=tests/system/bed.sh
source "$(dirname "$0")/../system/bed.sh"

sluiced=$(realpath "$1")
program=$(realpath "$3")
declare -A device daemon

# daemon_start HOST OPTION...
daemon_start() {
	: >"$1.log"
	spawn "$1" "$sluiced" "${@:2}" 2>>"$1.log"
	daemon[$1]=$!
	await "the daemon on $1" test -s "$1.log"
	grep -q 'ready at' "$1.log" || fail "$(<"$1.log")"
}

daemons_stop() {
	local host

	for host in "${!daemon[@]}"; do
		kill "${daemon[$host]}"
		wait "${daemon[$host]}" || fail "the daemon on $host ended badly: $(<"$host.log")"
	done
}

# On the default socket, since /run is our own. With no spin, any lost wake-up shows.
conformance() {
	daemon_start a --dev udp,mtu=9000 --addr 127.0.0.1 --spin-us 0
	SLUICE_TEST_BED=daemon on a "$program"
}

host_start() {
	daemon_start "$1" --dev "${device[$1]}" --socket "$1.sock"
}

produce() {
	local block=0

	head -c 1M /dev/urandom >block
	until [[ -e enough ]]; do
		echo $((block++))
		cat block
	done
}

bytes_read_by() {
	awk '$1 == "rchar:" { print $2 }' "/proc/$1/io"
}

has_read() {
	(($(bytes_read_by "$1") >= $2))
}

# await_flow PID: until it has read more than the listener can have held back from it.
await_flow() {
	await "the stream to flow" has_read "$1" $(($(bytes_read_by "$1") + (6 << 20)))
}

# One daemon, the other, then both are killed in turn, each time with the stream in full flow.
restarts() {
	local turns=(a b 'a b') round host digest listener sender

	device=([a]=$1 [b]=$2)
	host_start a
	host_start b
	mkfifo sent received
	sha256sum <received >received.sum &
	digest=$!
	spawn b "$program" cat --dev daemon:b.sock --listen :7000 --timeout 30 >received 2>errors
	listener=$!
	sha256sum <sent >sent.sum &
	produce | tee sent | on a "$program" cat --dev daemon:a.sock --timeout 30 \
		--to "$(address_of b):7000" 2>>errors &
	sender=$!

	for ((round = 0; round < $3; round++)); do
		await_flow "$digest"
		for host in ${turns[round % 3]}; do
			kill -KILL "${daemon[$host]}"
			wait "${daemon[$host]}" 2>/dev/null || true
			host_start "$host"
		done
	done
	await_flow "$digest"
	touch enough
	wait "$sender" || fail "the sender failed: $(<errors)"
	wait "$listener" || fail "the listener failed: $(<errors)"
	await "the digests" test -s sent.sum -a -s received.sum
	[[ ! -s errors ]] || fail "an application saw the restarts: $(<errors)"
	cmp sent.sum received.sum || fail "the stream changed on the way"
}

bed_build 1
"$2" "${@:4}"
daemons_stop
