#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The switch's cost for each datagram, beside raw forwarding: see switch.c.
#
#   switch.sh BUILD
#
# Instructions are counted by callgrind. Time is the median of five runs without it.
set -euo pipefail

program=$1/tests/bench/switch
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

# measure MODE BYTES BURST IDLE: prints instructions and nanoseconds.
measure() {
	local said run
	said=$(valgrind --quiet --tool=callgrind --callgrind-out-file="$profile" \
		--toggle-collect='middle_turn*' "$program" "$@" 2000)
	awk -v count="${said% *}" '$1 == "totals:" { printf "%f ", $2 / count }' "$profile"
	for ((run = 0; run < 5; run++)); do
		"$program" "$@" 20000
	done | sort -k2 -g | awk 'NR == 3 { print $2 }'
}

# compare BYTES BURST MODE:IDLE...
compare() {
	local raw cost contender
	raw=$(measure raw "$1" "$2" 0)
	for contender in "${@:3}"; do
		cost=$(measure "${contender%:*}" "$1" "$2" "${contender#*:}")
		awk '{ printf "%-7s %5d %5d %5d %8.0f %6.0f %6.2f %8.1f %6.1f %6.2f\n",
			$1, $2, $3, $4, $5, $7, $5 / $7, $6, $8, $6 / $8 }' \
			<<<"${contender%:*} $1 $2 ${contender#*:} $cost $raw"
	done
}

echo "The switch beside raw forwarding on ring:, for each datagram"
echo "path    bytes burst  idle   instr.    raw  ratio       ns    raw  ratio"
compare 64 32 switch:0 switch:255 local:0
compare 1472 32 switch:0
compare 64 1 switch:0 switch:255
