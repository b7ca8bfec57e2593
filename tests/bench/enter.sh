#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Run COMMAND in a fresh bed. Each bash that it starts has the bed's functions.
#
#   enter.sh host|direct|routed|cabled COMMAND...
#
# `host` has only loopback. `direct` joins a and b by one veth pair, with its offloads on.
# `cabled` is `routed` with the link to b cut, and its ends left here as `to-router` and `to-b`.

# shellcheck source=tests/mpi/launch.sh
source "$(dirname "$0")/../mpi/launch.sh"

if [[ $1 == host ]]; then place host; else place routed; fi
if [[ $1 == direct ]]; then
	ip -n a link delete eth0
	ip -n b link delete eth0
	ip -n a link add eth0 numtxqueues 1 numrxqueues 1 type veth \
		peer name eth0 numtxqueues 1 numrxqueues 1 netns b
	for host in a b; do
		ip -n "$host" address add "$(address_of "$host")/16" dev eth0
		ip -n "$host" link set eth0 up
	done
elif [[ $1 == cabled ]]; then
	ip -n b link set eth0 netns $$ name to-router
	ip link add to-b numtxqueues 1 numrxqueues 1 type veth \
		peer name eth0 numtxqueues 1 numrxqueues 1 netns b
	ip link set to-router up
	ip link set to-b up
	ip -n b address add "$(address_of b)/24" dev eth0
	ip -n b link set eth0 up
	ip -n b route add default via "${subnet[b]}.1"
	offloads off
fi

{
	declare -p mpirun only_sluice subnet family separator subnet_bits loopback
	declare -f
} >functions
BASH_ENV=$PWD/functions "${@:2}"
