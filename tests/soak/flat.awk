# SPDX-License-Identifier: BSD-3-Clause
# Fails if a process grew. It reads `QUARTER NAME KIB DESCRIPTORS`, sampled through the run.
#
# Peers come and go, so both figures rise and fall. The first quarter is for warming up; after it,
# even the least in the last quarter being above the most in the second is a leak. Pools and rings
# take their pages when first touched, which is what the slack is for.

{
	names[$2]
	for (i = 3; i <= 4; i++) {
		if ($1 == 1 && $i > early[$2, i])
			early[$2, i] = $i
		if ($1 == 3 && (!(($2, i) in late) || $i < late[$2, i]))
			late[$2, i] = $i
	}
}

END {
	for (name in names) {
		printf "%-10s memory %6d -> %6d KiB, descriptors %2d -> %2d\n", name,
			early[name, 3], late[name, 3], early[name, 4], late[name, 4] | "sort"
		if (!early[name, 3] || !late[name, 3])
			faults = faults "FAIL: " name " was not sampled\n"
		if (late[name, 3] > early[name, 3] + slack_kib)
			faults = faults "FAIL: the memory of " name " grew\n"
		if (late[name, 4] > early[name, 4])
			faults = faults "FAIL: the descriptors of " name " grew\n"
	}
	close("sort")
	printf "%s", faults >"/dev/stderr"
	exit faults != ""
}
