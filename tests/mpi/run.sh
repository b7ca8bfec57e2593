#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# An MPI job on Sluice, judged by its own checks and then by Sluice's counters.
#
#   run.sh PROVIDER DEVICE RANKS|routed|site|ipv6 netpipe | hpcc | JOB GROUP...
#
# RANKS share one host. `routed` is two, on either side of a router that loses 2% of their frames.
# `site` is two on each side, and the loss is 1%. `ipv6` is two on hosts that have only IPv6.

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/launch.sh"

provider=$(realpath "$1")
device=${2/%:/:eth0}
where=$3
program=$4
[[ $program != */* ]] || program=$(job_path "$program")
groups=("${@:5}")

# run PROGRAM [ARG...]: the provider logs each rank's counters as it closes. Each rank's log goes to
# a file of its own, since launchers mix the pieces of their lines.
run() {
	local status=0

	FI_LOG_LEVEL=info FI_LOG_PROV=sluice launch_on_sluice "$provider" "$device" -n "$ranks" \
		sh -c "exec \"\$@\" 2>$PWD/rank.$own_rank" sh "$@" 2>&1 | tee log || status=1
	cat rank.* | tee -a log | sed '/<info>/{/counters:/!d}'
	((status == 0)) || fail "the job failed"
}

# expect_lines COUNT PATTERN FILE
expect_lines() {
	local found

	found=$(grep -cE "$2" "$3") || true
	((found == $1)) || fail "wanted $1 lines with '$2' in $3, and found $found"
}

# expect_counter NAME min|add LEAST: of the rank with the fewest, or of all together. A rank of Open
# MPI has a second endpoint for windows.
expect_counter() {
	local file values

	values=$(for file in rank.*; do
		grep -oP "\b$1=\K\d+" "$file" | jq --slurp add
	done | jq --slurp --compact-output) || true
	jq -e "length == $ranks and all and $2 >= $3" <<<"$values" >/dev/null ||
		fail "wanted $1 from $ranks ranks, with $2 at least $3; got $values"
}

in_groups() {
	[[ " ${groups[*]} " == *" $1 "* ]]
}

test_job() {
	# With no peer timeout there are no keep-alives, which would turn a hang into a pause.
	in_groups stopped || export FI_SLUICE_PEER_TIMEOUT=0
	! in_groups absent || FI_SLUICE_PEER_TIMEOUT=500
	! in_groups windows || allow_windows fixed
	! in_groups dynamic || allow_windows dynamic
	run "$program" "${groups[@]}"
	! in_groups reverse || expect_counter messages_received add 200000
	if in_groups windows; then
		expect_counter remote_reads min 10
		expect_counter remote_writes min 10
	fi
	! in_groups accumulates || expect_counter remote_updates add 100
}

test_netpipe() {
	run NPopenmpi -i -n 10 -u $((1 << 20))
	expect_lines 0 'Integrity check failed' log
	expect_lines 36 'Integrity check passed' log
}

# With no hpccinf.txt it says so, and sizes its problems to the mebibytes in hpccmemf.txt.
test_hpcc() {
	echo Total=4 >hpccmemf.txt
	run hpcc
	expect_lines 1 '^Success=1$' hpccoutf.txt
	expect_lines 2 '^ *0 tests completed and failed residual checks' hpccoutf.txt
	expect_lines 4 '^Found .* locations \(passed\)' hpccoutf.txt
	expect_lines 0 'FAILED|with error [1-9]' hpccoutf.txt
}

# lose_frames PERCENT: the launcher's TCP would only spend the test's time on its timeouts.
lose_frames() {
	rule forward 'ip protocol tcp counter comment "tcp"'
	rule forward "ip protocol udp numgen random mod 100 < $1 counter drop"
}

# Nothing but the launcher has used TCP. It has not carried the logs.
expect_little_tcp() {
	local bytes

	bytes=$(on router nft list table ip faults | grep -oP 'bytes \K\d+(?= comment "tcp")')
	((bytes < 200000)) || fail "TCP carried $bytes bytes"
}

case $where in
routed) ranks=2 loss=2 ;;
site) ranks=4 loss=1 ;;
ipv6) ranks=2 ;;
*) ranks=$where where=host ;;
esac
place "${where/site/routed}" $((ranks / 2))
[[ -z ${loss-} ]] || lose_frames "$loss"

"test_$(basename "$program")"

[[ $device != default ]] || device='shm\+udp'
expect_lines "$(grep -c counters: log)" "counters: .* device=$device .* peers_failed=0 " log
[[ $where != ipv6 ]] || expect_lines 2 'counters: address=\[2001:db8:[ab]::2\]:' log
expect_counter messages_sent min 1
expect_counter messages_received min 1
if [[ -n ${loss-} ]]; then
	expect_faults
	expect_little_tcp
	expect_counter retransmits add 1
fi
