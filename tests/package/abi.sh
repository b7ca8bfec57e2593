#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Holds a library's interface to the baseline in FOLDER: functions and types by abidiff, and the
# header's constants by their text. Additions pass.
#
#   abi.sh check|renew LIBRARY HEADER FOLDER
set -euo pipefail

library=$2 header=$3 baseline=$4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export LC_ALL=C

# --header-file matches a path as the compiler spelled it, and on a miss drops every type in silence.
install -D --target-directory "$scratch/public" "$header"

# describe FOLDER
describe() {
	abidw --headers-dir "$scratch/public" --drop-private-types --exported-interfaces-only \
		--no-corpus-path --no-comp-dir-path --no-show-locs --short-locs --no-elf-needed \
		--no-parameter-names --type-id-style hash "$library" >"$1/baseline.abi"
	cc -E -dM "$header" | grep '^#define SLUICE_' | sort >"$1/baseline.constants"
}

# without_growth OLD NEW: NEW, with each struct that starts with `size` cut back to its old length.
# abidiff's own has_data_member_inserted_at would hide changes to the old members too.
without_growth() {
	awk -F "'" '
		function attribute(key, i) {
			for (i = 1; i < NF; i += 2)
				if ($i ~ " " key "=$")
					return $(i + 1)
		}
		/<class-decl/ { name = $2; bits = attribute("size-in-bits"); members = 0 }
		NR == FNR {
			if (/<var-decl/ && members++ == 0 && $2 == "size")
				old[name] = bits + 0
			next
		}
		/<class-decl/ && name in old && bits + 0 > old[name] {
			limit = old[name]
			sub(/size-in-bits=.[0-9]+./, "size-in-bits=" FS limit FS)
		}
		/<\/class-decl/ { limit = cutting = 0 }
		/<data-member/ && limit > 0 && attribute("layout-offset-in-bits") + 0 >= limit { cutting = 1 }
		!cutting' "$1" "$2"
}

if [[ $1 == renew ]]; then
	describe "$baseline"
	exit
fi

status=0
describe "$scratch"
without_growth "$baseline/baseline.abi" "$scratch/baseline.abi" >"$scratch/cut.abi"
abidiff --no-default-suppression --no-added-syms "$baseline/baseline.abi" "$scratch/cut.abi" ||
	status=1
if comm -23 "$baseline/baseline.constants" "$scratch/baseline.constants" |
	sed 's/^/Changed or removed: /' | grep .; then
	status=1
fi
((status == 0)) || echo "This breaks programs built earlier. If that is meant, run ./dev abi."
exit "$status"
