#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# steps.sh 'COMMAND'...: run each command from the top of the tree, even if one before it failed.
#
# It ends with each step's time, and then with the sum of their counts of tests. A step that fails
# with no failed test to show for it counts as one.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

counted='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?$'
passed=0 failed=0 skipped=0 times=()
output=$(mktemp)
trap 'rm -f "$output"' EXIT

for step; do
	started=$SECONDS failed_before=$failed verdict=ok
	read -ra words <<<"$step"
	echo "== $step"
	"${words[@]}" | tee "$output" || verdict=FAILED
	if [[ $(tail -n 1 "$output") =~ $counted ]]; then
		((passed += BASH_REMATCH[1], failed += BASH_REMATCH[2], skipped += BASH_REMATCH[4]))
	fi
	[[ $verdict == ok ]] || ((failed > failed_before || ++failed))
	times+=("$(printf '%5d s  %-6s  %s' $((SECONDS - started)) "$verdict" "$step")")
	echo "${times[-1]}"
done

echo "== All steps"
printf '%s\n' "${times[@]}"
printf '%5d s  in all\n' "$SECONDS"
summary="$passed passed, $failed failed"
((skipped == 0)) || summary+=", $skipped skipped"
echo "$summary"
((failed == 0))
