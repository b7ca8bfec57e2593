#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# An MPI job with a key file, which is in order or is not.
#
#   keys.sh PROVIDER SLUICE JOB SCENARIO

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/launch.sh"

provider=$(realpath "$1")
sluice=$(realpath "$2")
job=$(job_path "$3")

# run TIMEOUT_MS [COMMAND]: rank 1 runs the shell's COMMAND first. No log is turned on. Each rank's
# stderr goes to a file of its own, since launchers mix the pieces of their lines.
run() {
	SLUICE_KEY_FILE=$PWD/keys SLUICE_KEY_LOG=$PWD/key-log FI_SLUICE_PEER_TIMEOUT=$1 \
		launch_on_sluice "$provider" default -n "$ranks" sh -c \
		"[ $own_rank != 1 ] || ${2:-:}; exec $job ${groups[*]} 2>$PWD/rank.$own_rank"
}

# expect_failure WORDS ARGUMENT...
expect_failure() {
	! run "${@:2}" || fail "the job ran"
	cat rank.*
	grep -qE "$1" rank.* || fail "no rank said '$1'"
	[[ ! -s key-log ]] || fail "a connection was made"
}

test_sealed() {
	groups+=(windows accumulates)
	allow_windows fixed
	run 10000 || fail "the job failed: $(cat rank.*)"
	(($(sort -u key-log | wc -l) >= 6)) || fail "not every pair of ranks was sealed"
}

test_wrong() {
	expect_failure 'does not have our key.*ours\.$' 1000 'SLUICE_KEY_FILE=other'
}

test_missing() {
	expect_failure 'The peer has keys, and we have none|We have keys, and the peer' 1000 \
		'unset SLUICE_KEY_FILE'
}

test_refused() {
	chmod 644 keys
	expect_failure 'Others can read or write the key file' 1000
}

test_patient() {
	expect_failure 'does not have our key' 0 'SLUICE_KEY_FILE=other'
}

groups=(point)
if [[ $4 == sealed ]]; then
	ranks=4
	place routed 2
else
	ranks=2
	place host
fi
"$sluice" keygen job >keys
"$sluice" keygen job >other
"test_$4"
