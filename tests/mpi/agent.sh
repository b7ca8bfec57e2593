#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# agent.sh HOST WORD...: mpirun's remote shell. HOST is a network namespace of the bed, and becomes
# the host name too, by which Open MPI tells its nodes apart.
exec ip netns exec "$1" unshare --uts sh -c "hostname $1; ${*:2}"
