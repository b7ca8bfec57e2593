#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# NetPIPE under Open MPI, on Sluice beside Open MPI's own transports, in alternating short runs with
# each rank pinned: shm beside its shared memory, or xdp beside its TCP, through a router.
#
#   netpipe.sh BUILD [shm|xdp [ROUNDS]]
#
# A cache line's round trip is measured before and after each run. Rounds are judged apart by that
# distance, and one during which it changed is left out. Exits 1 if a median ratio misses its target.

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/../mpi/launch.sh"

build=$(realpath "$1")
kind=${2:-shm}
rounds=${3:-7}
allowed=$(taskset -cp $$)
IFS=,- read -r -a cpus <<<"${allowed##* }"
((${#cpus[@]} >= 2)) || fail "needs two CPUs"
export OMPI_MCA_mpi_yield_when_idle=0

# Open MPI's own binding would give each node's first CPU to both ranks.
# shellcheck disable=SC2016
pinned=(-n 2 bash -c 'cpus=("$1" "$2"); exec taskset -c "${cpus[OMPI_COMM_WORLD_RANK]}" "${@:3}"'
	bash "${cpus[0]}" "${cpus[-1]}")

# Each contender takes the rest of mpirun's arguments.
sluice() { launch_on_sluice "$build/apps/provider/libsluice-fi.so" "$device" "$@"; }
tcp() { launch --mca pml ob1 --mca btl self,tcp "$@"; }
vader() { launch --mca pml ob1 --mca btl self,vader "$@"; }

# Up to some size, two copies through shared memory beat the default of one by the kernel.
vader_copying() {
	vader --mca btl_vader_single_copy_mechanism none --mca btl_vader_eager_limit 32768 "$@"
}

trip() {
	"$build/tests/bench/trip" "${cpus[0]}" "${cpus[-1]}"
}

# measure CONTENDER FROM_BYTES TO_BYTES REPEATS: print {"BYTES": microseconds one way, ...}. The
# time comes from NetPIPE's rate, in units of 2^20 bits, which it prints with more digits.
measure() {
	"$1" "${pinned[@]}" NPopenmpi -l "$2" -u "$3" -n "$4" -p 0 -o np.out &>log ||
		fail "NetPIPE failed on $1: $(<log)"
	jq --null-input --raw-input '[inputs | [scan("\\S+")]
		| {(.[0]): ((.[0] | tonumber) * 8 / (.[1] | tonumber) / 1.048576)}] | add' np.out
}

# alternate FROM_BYTES TO_BYTES REPEATS RIVAL...: write a line for each round to the file `rounds`.
alternate() {
	local round contender

	for ((round = 0; round < rounds; round++)); do
		{
			trip
			for contender in sluice "${@:4}"; do
				measure "$contender" "${@:1:3}"
				trip
			done
		} >round
		jq --slurp --compact-output '{trips: map(numbers), runs: map(objects)}' round
	done >rounds
}

# judge latency|bandwidth TARGET BYTES...: Sluice's figure over that of each round's best rival.
judge() {
	jq --slurp --raw-output --arg what "$1" --argjson target "$2" '
		def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
		def short: . * 100 | round / 100;
		($what == "latency") as $timed
		| def figure($bytes): if $timed then . else ($bytes | tonumber) * 8e-3 / . end;
		map(select((.trips | max) < 2 * (.trips | min)) | .trip = (.trips | median))
		| if . == [] then "\($what): MISSED, since the CPUs moved in every round" else
			(map(.trip) | min) as $nearest | group_by(.trip > 2 * $nearest)[]
			| "One-way \($what) (\(if $timed then "us" else "Gb/s" end)), \(length) rounds"
			+ " at a \(map(.trip) | median) ns line trip; target at "
			+ "\(if $timed then "most" else "least" end) \($target)",
			($ARGS.positional[] as $bytes
			| map(.runs | map(.[$bytes]) | [.[0], (.[1:] | min) | figure($bytes)])
			| map(.[0] / .[1]) as $ratios | ($ratios | median) as $ratio
			| "  \($bytes) bytes: Sluice \(map(.[0]) | median | short), "
			+ "Open MPI \(map(.[1]) | median | short); ratio \($ratio | short) "
			+ "(\($ratios | min | short) to \($ratios | max | short)) "
			+ if (if $timed then $ratio <= $target else $ratio >= $target end)
			  then "met" else "MISSED" end)
		end' rounds --args "${@:3}" | tee -a results
}

case $kind in
shm)
	device=shm
	place host
	echo "NetPIPE on shm beside Open MPI's shared memory; medians of alternating runs"
	alternate 8 8 20000 vader
	judge latency 2 8
	# The sizes below 4 KiB warm each contender up.
	alternate 1024 $((1 << 20)) 100 vader vader_copying
	judge bandwidth 0.7 $((4 << 10)) $((8 << 10)) $((16 << 10)) $((32 << 10)) $((64 << 10)) \
		$((128 << 10)) $((256 << 10)) $((512 << 10)) $((1 << 20))
	;;
xdp)
	device=xdp:eth0
	place routed
	echo "NetPIPE on $device beside Open MPI's TCP; medians of alternating runs"
	alternate 8 8 3000 tcp
	judge latency 0.7 8
	;;
*) fail "'$kind' is neither shm nor xdp" ;;
esac
! grep -q MISSED results
