#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# An MPI job of two ranks with a key file, which is in order or is not.
#
#   keys.sh PROVIDER SLUICE JOB SCENARIO

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/launch.sh"

provider=$(realpath "$1")
sluice=$(realpath "$2")
job=$(realpath "$3")
logging=(-x FI_LOG_LEVEL=warn -x FI_LOG_PROV=sluice)

# run TIMEOUT_MS [COMMAND]: rank 1 runs the shell's COMMAND first. Each rank's log goes to a file of
# its own, since Open MPI 5 mixes the pieces of their lines.
run() {
	local rank=\$OMPI_COMM_WORLD_RANK

	SLUICE_KEY_FILE=$PWD/keys launch_on_sluice "$provider" default -n 2 --mca btl self \
		-x SLUICE_KEY_FILE \
		-x "SLUICE_KEY_LOG=$PWD/key-log" -x "FI_SLUICE_PEER_TIMEOUT=$1" \
		"${logging[@]}" \
		sh -c "[ $rank = 0 ] || ${2:-:}; exec \"\$0\" point 2>rank.$rank" "$job"
}

# expect_failure WORDS ARGUMENT...
expect_failure() {
	! run "${@:2}" || fail "the job ran"
	cat rank.*
	grep -qE "$1" rank.* || fail "no rank said '$1'"
	[[ ! -s key-log ]] || fail "a connection was made"
}

test_sealed() {
	run 10000 || fail "the job failed: $(cat rank.*)"
	(($(sort -u key-log | wc -l) >= 2)) || fail "no connection was sealed"
}

test_wrong() {
	expect_failure 'does not have our key.*ours\.$' 1000 'SLUICE_KEY_FILE=other'
}

test_missing() {
	expect_failure 'The peer has keys, and we have none|We have keys, and the peer' 1000 \
		'unset SLUICE_KEY_FILE'
}

# With the flags of docs/mpi.md, Open MPI has no other transport to turn to. Without them it
# has, and so the fault is told even with no log.
test_refused() {
	logging=()
	chmod 644 keys
	expect_failure 'Others can read or write the key file' 1000
}

test_patient() {
	expect_failure 'does not have our key' 0 'SLUICE_KEY_FILE=other'
}

place host
"$sluice" keygen job >keys
"$sluice" keygen job >other
"test_$4"
