#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Sluice on shm beside UCX on shared memory, with 32-byte messages, in alternating short runs on the
# same two CPUs.
#
#   shm.sh BUILD [PAIRS]
#
# A cache line's round trip is measured before, between and after the runs of a pair. Pairs are
# judged apart by that distance, and one during which it changed is left out. Exits 1 if a median
# ratio misses its target.

# ucx_perftest meets its peer over TCP and listens on every interface, so it gets a bed of its own.
# shellcheck source=tests/system/bed.sh
source "$(dirname "$0")/../system/bed.sh"

build=$(realpath "$1")
pairs=${2:-15}
allowed=$(taskset -cp $$)
IFS=,- read -r -a cpus <<<"${allowed##* }"
((${#cpus[@]} >= 2)) || fail "needs two CPUs"
export UCX_TLS=sm,self

trip() {
	"$build/tests/bench/trip" "${cpus[0]}" "${cpus[-1]}"
}

sluice() {
	"$build/apps/sluice" perf "$1" --dev shm --size 32 --seconds 0.15 \
		--cpu "${cpus[0]},${cpus[-1]}" --json | jq "$2"
}

ucx_is_listening() {
	[[ -n $(ss -Hltn) ]]
}

# ucx TEST ITERATIONS FORMULA: of the columns of its last line.
ucx() {
	ucx_perftest -c "${cpus[0]}" >/dev/null &
	await "the UCX server" ucx_is_listening
	ucx_perftest 127.0.0.1 -c "${cpus[-1]}" -t "$1" -s 32 -n "$2" -f -v | tail -n 1 |
		jq --raw-input "split(\",\") | map(tonumber) | $3"
	wait $!
}

sluice_latency() { sluice latency .rtt_p50_us; }
sluice_rate() { sluice rate '.msgs_per_s / 1e6'; }
# UCX reports half of the round trip.
ucx_latency() { ucx tag_lat 200000 '.[1] * 2'; }
ucx_rate() { ucx tag_bw 1000000 '.[7] / 1e6'; }

# compare TITLE TEST most|least TARGET: a bound on Sluice's figure over UCX's.
compare() {
	local pair

	for ((pair = 0; pair < pairs; pair++)); do
		trip
		"sluice_$2"
		trip
		"ucx_$2"
		trip
	done >runs
	jq --slurp --raw-output --arg title "$1" --arg bound "$3" --argjson target "$4" '
		def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
		def short: . * 100 | round / 100;
		[range(0; length; 5) as $i | .[$i:$i + 5]
			| {trips: [.[0, 2, 4]], sluice: .[1], ucx: .[3], ratio: (.[1] / .[3])}
			| select((.trips | max) < 2 * (.trips | min)) | .trip = (.trips | median)]
		| if . == [] then "\($title): MISSED, since the CPUs moved in every pair" else
			(map(.trip) | min) as $nearest | group_by(.trip > 2 * $nearest)[]
			| map(.ratio) as $ratios | ($ratios | median) as $ratio
			| "\($title), \(length) pairs at a \(map(.trip) | median) ns line trip: "
			+ "Sluice \(map(.sluice) | median | short), UCX \(map(.ucx) | median | short); "
			+ "ratio \($ratio | short) (\($ratios | min | short) to \($ratios | max | short)); "
			+ "target at \($bound) \($target) "
			+ if (if $bound == "most" then $ratio <= $target else $ratio >= $target end)
			  then "met" else "MISSED" end
		end' runs | tee -a results
}

mount -t tmpfs -o mode=755 bed /run
cd /run
ip link set lo up
echo "shm beside UCX's tagged messages; medians of alternating runs"
compare "Median round trip (us)" latency most 1.5
compare "Packed messages (M/s)" rate least 3
! grep -q MISSED results
