# SPDX-License-Identifier: BSD-3-Clause
# Holds the two ends of each link to each other's counts, and prints the totals. It reads:
#
#   link NAME SIDE END {SENT IN_DOUBT RECEIVED for ordered, tagged, get} PUTS BYTES
#   node RESENT DOUBLES DAMAGED

function fail(why) {
	print "FAIL: " why >"/dev/stderr"
	failed = 1
}

# All that was sent has arrived, but for what a failure event put in doubt; and nothing else has.
function compare(from, to,    at) {
	for (at = 5; at <= 8; at += 3)
		if (to[at + 2] < from[at] - from[at + 1] || to[at + 2] > from[at])
			fail("link " from[2] " ended with " from[at] " sent, " from[at + 1] \
				" in doubt and " to[at + 2] " received")
}

$1 == "link" {
	ends[$4]++
	plain += $7 - $14; tagged += $10; gets += $13; puts += $14; bytes += $15
	in_doubt += $6 + $9 + $12
	if (($2, 1 - $3) in first) {
		split(first[$2, 1 - $3], theirs)
		split($0, ours)
		compare(ours, theirs)
		compare(theirs, ours)
		compared++
	}
	first[$2, $3] = $0
}

$1 == "node" { resent += $2; doubles += $3; damaged += $4 }

END {
	printf "Checked: %d plain, %d tagged, %d puts, %d gets; %.0f MiB\n",
		plain, tagged, puts, gets, bytes / 2^20
	printf "Links: %d compared end to end; %d operations reported as failed; ends:", compared,
		in_doubt
	for (end in ends)
		printf " %d %s", ends[end], end
	printf "\nFrames: %d resent; dropped %d as doubles and %d as damaged\n", resent, doubles,
		damaged
	if (!(plain && tagged && puts && gets && compared))
		fail("some kind of traffic never flowed")
	if (!(resent && doubles && (ends["ECONNRESET"] || ends["ETIMEDOUT"])))
		fail("the nodes never felt the faults")
	exit failed
}
