#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Instructions for each message, as callgrind counts them in instructions.c, against their budgets.
#
#   instructions.sh PROGRAM BUDGETS
#
# Exits 1 if a count is over its budget, or if either lacks the other. The dumps go to a scratch
# folder; set KEEP to one of your own to read them with callgrind_annotate.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
dumps=${KEEP:-$scratch}/callgrind.out

valgrind --quiet --tool=callgrind --instr-atstart=no --collect-atstart=no \
	--callgrind-out-file="$dumps" "$1"

awk '
	FILENAME == ARGV[1] {
		if (NF > 0 && $1 !~ /^#/) {
			budget[$1 " " $2 " sender"] = $3
			budget[$1 " " $2 " receiver"] = $4
		}
		next
	}
	/^desc: Trigger: Client Request:/ { name = $5 " " $6 " " $7; messages = $8 }
	$1 == "totals:" {
		count = $2 / messages
		held = count > 0 && count <= budget[name]
		printf "%-26s %7.1f of %4d %s\n", name, count, budget[name], held ? "met" : "MISSED"
		failed += !held
		delete budget[name]
	}
	END {
		for (name in budget) {
			print name " was not counted"
			failed++
		}
		exit failed > 0
	}' "$2" "$dumps".? "$dumps".??
