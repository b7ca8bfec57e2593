#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Run COMMAND in a fresh bed. Each bash that it starts has the bed's functions.
#
#   enter.sh host|direct|routed COMMAND...
#
# `host` has only loopback. `direct` joins a and b by one veth pair, with its offloads on.

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/../mpi/launch.sh"

place "${1/direct/routed}"
if [[ $1 == direct ]]; then
	ip -n a link delete eth0
	ip -n b link delete eth0
	ip -n a link add eth0 numtxqueues 1 numrxqueues 1 type veth \
		peer name eth0 numtxqueues 1 numrxqueues 1 netns b
	for host in a b; do
		ip -n "$host" address add "$(address_of "$host")/16" dev eth0
		ip -n "$host" link set eth0 up
	done
fi

{
	declare -p mpirun subnet
	declare -f
} >functions
BASH_ENV=$PWD/functions "${@:2}"
