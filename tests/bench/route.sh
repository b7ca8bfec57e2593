#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# List the files of core/ and proto/, headers too, that have a line which runs in route.c.
#
#   route.sh PROGRAM MOST
#
# Exits 1 if there are more than MOST, or none.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

valgrind --quiet --tool=callgrind --collect-atstart=no --compress-strings=no \
	--callgrind-out-file="$scratch/trace" "$1"

# The line after a call gives the callee's cost, and the other lines of figures give the file's own.
awk '
	/^f[lie]=/ { file = $0 }
	/^calls=/ { getline; next }
	/^[0-9+*-]/ && $2 > 0 && match(file, /(core|proto)\/[a-z_\/]+\.[ch]$/) {
		print substr(file, RSTART)
	}' "$scratch/trace" | sort -u | tee "$scratch/files"

count=$(wc -l <"$scratch/files")
echo "$count files, of at most $2"
((count > 0 && count <= $2))
