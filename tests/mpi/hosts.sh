#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# An MPI job with no settings, on two hosts that are not as tidy as a test bed.
#
#   hosts.sh PROVIDER SLUICED JOB SCENARIO

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/launch.sh"

provider=$(realpath "$1")
sluiced=$(realpath "$2")
job=$(job_path "$3")

# run GROUP: each rank's shell runs $before and $after around it.
run() {
	launch_on_sluice "$provider" default "${options[@]}" -n 4 \
		sh -c "${before-:}; $job $1 2>$PWD/rank.$own_rank; ${after-exit}"
}

run_logged() {
	FI_LOG_LEVEL=info FI_LOG_PROV=sluice run 'point collectives' ||
		fail "the job failed: $(cat rank.*)"
}

# expect_ranks COUNT PATTERN: of their counters.
expect_ranks() {
	(($(grep -lE "counters: $2" rank.* | wc -l) == $1)) ||
		fail "wanted '$2' $1 times in: $(grep -h counters: rank.*)"
}

# Each host has a container bridge at one address, and a default route that leads nowhere.
test_interfaces() {
	local host link

	for host in a b; do
		ip -n "$host" -batch - <<-END
			link add docker0 type veth peer name container
			link add office type veth peer name wall
			address add 172.17.0.1/16 dev docker0
			address add $(ip_of "$host" | sed s/.18./.19./)/24 dev office
		END
		for link in docker0 container office wall; do ip -n "$host" link set "$link" up; done
		ip -n "$host" route add 198.18.0.0/16 via "$(ip_of "$host" 1)"
		ip -n "$host" route replace default dev office
	done
	# The launcher has the same choice to make.
	[[ $mpi == mpich ]] || options=(--mca oob_tcp_if_include eth0)
	run_logged
	expect_ranks 4 'address=198\.18\.[12]\.2:'
}

# Only one host has a daemon.
test_daemon() {
	mkdir sluice a b
	spawn a "$sluiced" --dev udp --addr "$(address_of a)" --socket "$PWD/a/sluiced.sock"
	await "the daemon" test -S a/sluiced.sock
	before="mount --bind $PWD/\$(hostname) /run/sluice" run_logged
	expect_ranks 2 'address=198\.18\.1\.2:[0-9]+ device=shm\+daemon '
	expect_ranks 2 'address=198\.18\.2\.2:[0-9]+ device=shm\+udp '
}

# The rank's shell outlives it, so that only Sluice can tell the others.
test_killed() {
	! after="[ $own_rank != 1 ] && exit 1; exec sleep 100" run killed || fail "the job ran"
	grep -E '^sluice: The peer .* has failed' rank.* || fail "no rank said why: $(cat rank.*)"
}

options=()
place routed 2
"test_$4"
