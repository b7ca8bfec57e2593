#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The soak test must fail, and for the right reason, under each fault of sabotage.c.
#
#   checks.sh NODE SLUICED FAULT...
set -euo pipefail

declare -A words=(
	[loss]='lost or overtaken'
	[double]='doubled: '
	[damage]='is damaged'
	[failure]='failed without cause'
	[tail]='in doubt and [0-9]+ received'
	[memory]='memory of .* grew'
	[descriptors]='descriptors of .* grew'
)

for fault in "${@:3}"; do
	status=0
	output=$(SOAK_SABOTAGE=$fault "$(dirname "$0")/soak.sh" "$1" "$2" 6 1 2>&1) || status=$?
	if ((status != 1)) || ! grep -m 1 -E "${words[$fault]}" <<<"$output"; then
		echo "$output"
		((status != 77)) || exit 77
		echo "FAIL: '$fault' went unnoticed" >&2
		exit 1
	fi
done
