#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Sluice beside busy-polled kernel TCP on one routed path, in alternating runs on the same two CPUs.
#
#   routed.sh BUILD [ROUNDS [DEVICE]]
#
# Exits 1 if the median ratio of a comparison misses its target.

# shellcheck source=tests/system/bed.sh
source "$(dirname "$0")/../system/bed.sh"

build=$(realpath "$1")
rounds=${2:-5}
device=${3:-xdp:eth0}
server=$(address_of b)
allowed=$(taskset -cp $$)
IFS=,- read -r -a cpus <<<"${allowed##* }"
((${#cpus[@]} >= 2)) || fail "needs two CPUs"

# A contender is a pair of functions that take TEST and SECONDS. The client prints JSON.
sluice_server() {
	spawn b "$build/apps/sluice" perf --listen "$server:7000" --once --dev "$device" \
		--cpu "${cpus[0]}"
}

sluice_client() {
	on a "$build/apps/sluice" perf "$1" --seconds "$2" --to "$server:7000" --dev "$device" \
		--cpu "${cpus[-1]}" --json
}

tcp_server() {
	spawn b taskset -c "${cpus[0]}" "$build/tests/bench/tcp" serve "$server" "$2"
}

tcp_client() {
	on a taskset -c "${cpus[-1]}" "$build/tests/bench/tcp" "$1" "$server" "$2"
}

# measure CONTENDER TEST SECONDS
measure() {
	: >server.log
	"$1_server" "$2" "$3" 2>>server.log
	await "the $1 server" grep -q listening server.log
	"$1_client" "$2" "$3"
	# The client's farewell may be lost, and a server that spins would spoil the next run.
	kill $! 2>/dev/null || true
	wait $! || true
}

# compare TITLE TEST SECONDS KEY lower|higher TARGET: how many times better Sluice is to be.
compare() {
	local round

	for ((round = 0; round < rounds; round++)); do
		measure sluice "$2" "$3"
		measure tcp "$2" "$3"
	done >runs.json
	jq --slurp --raw-output --arg title "$1" --arg key "$4" --arg better "$5" \
		--argjson target "$6" '
		def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
		def short: . * 100 | round / 100;
		map(.[$key]) | [range(0; length; 2) as $i | .[$i:$i + 2]]
		| map(if $better == "lower" then .[1] / .[0] else .[0] / .[1] end) as $gains
		| "\($title): Sluice \(map(.[0]) | median | short), TCP \(map(.[1]) | median | short); "
		+ "\($gains | median | short) times better (\($gains | min | short) to "
		+ "\($gains | max | short)); target \($target) "
		+ if ($gains | median) >= $target then "met" else "MISSED" end' runs.json |
		tee -a results
}

bed_build 1
echo "$device beside TCP with BBR; medians of $rounds pairs of runs"
compare "Median round trip, no loss (us)" latency 0.5 rtt_p50_us lower 1
lose 1
compare "99th percentile, 1% loss (us)" latency 2 rtt_p99_us lower 200
compare "Goodput, 1% loss (Gb/s)" bandwidth 1 gbit_per_s higher 1
expect_faults
! grep -q MISSED results
