#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Nodes on four kinds of device talk across a bad network, while some are killed and stopped.
#
#   soak.sh NODE SLUICED SECONDS [SEED]
#
# The seed fixes the order and length of the faults, and each node's draws; not the timing.
# With $SLUICE_TEST_SEALED the nodes have keys, and take a step of a rotation after each fault.
# shellcheck source=tests/system/bed.sh
source "$(dirname "$0")/../system/bed.sh"
# shellcheck source=tests/support/keys.sh
source "$(dirname "$0")/../support/keys.sh"

here=$(dirname "$(realpath "$0")")
node=$(realpath "$1")
sluiced=$(realpath "$2")
seconds=$3
seed=${4:-$SRANDOM}
RANDOM=$seed

# A name starts with its host. Each node dials those before it that it can reach.
nodes=(a-udp a-daemon b-xdp a-shm a-shm2 a-xdp b-udp b-daemon a-shm3)
declare -A role=(
	[a-udp]='udp lasting polled'
	[a-daemon]='daemon:a.sock lasting polled'
	[b-xdp]='xdp:eth0 lasting polled'
	[a-shm]='shm lasting polled'
	[a-shm2]='shm lasting threaded'
	[a-xdp]='xdp:eth0 mortal polled'
	[b-udp]='udp mortal threaded'
	[b-daemon]='daemon:b.sock mortal polled'
	[a-shm3]='shm mortal polled'
)
mortal=(a-sluiced a-xdp b-udp b-daemon a-shm3)
lasting=(b-sluiced a-udp a-daemon b-xdp a-shm a-shm2)
declare -A pid address peers faults=([kill]=0 [stop]=0 [restart]=0)

plan_links() {
	local name other port=7000

	for name in "${nodes[@]}"; do
		peers[$name]=
		for other in "${!address[@]}"; do
			case $name:$other in
			*shm*:*shm*) ;;
			*shm* | a*:a* | b*:b*) continue ;;
			esac
			peers[$name]+=" ${address[$other]}"
		done
		address[$name]=$(address_of "${name%-*}"):$((port++))
		[[ $name != *shm* ]] || address[$name]=:${address[$name]#*:}
	done
}

expect_alive() {
	kill -0 "${pid[$1]}" 2>/dev/null || fail "$1 has ended: $(grep -v '^link' "$1.log")"
}

is_ready() {
	expect_alive "$1"
	grep -q ready "$1.log"
}

start() {
	local host=${1%-*} device life mode

	[[ ! -e $1.log ]] || cat "$1.log" >>ledger
	: >"$1.log"
	if [[ $1 == *sluiced ]]; then
		spawn "$host" "$sluiced" --dev udp --addr "$(address_of "$host")" \
			--socket "$host.sock" --spin-us 0 >>"$1.log" 2>&1
	else
		read -r device life mode <<<"${role[$1]}"
		local draw=$RANDOM$RANDOM$RANDOM
		# shellcheck disable=SC2086 # one word for each peer
		spawn "$host" "$node" "$device" "${address[$1]}" "$draw" "$life" "$mode" \
			${peers[$1]} >>"$1.log" 2>&1
	fi
	pid[$1]=$!
	await "$1 to start" is_ready "$1"
}

finish() {
	kill "${pid[$1]}"
	wait "${pid[$1]}" || fail "$1 ended badly: $(grep -v '^link' "$1.log")"
}

spoil_network() {
	local host

	lose 2
	rule forward 'udp length > 200 numgen random mod 200 0 counter @th,800,8 set @th,800,8 ^ 1'
	for host in a b; do
		rule forward "oifname to-$host numgen random mod 50 0 counter" \
			"dup to $(address_of "$host") device to-$host"
	done
}

now_ms() {
	echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

# Check on every process, and record what the lasting ones hold.
sample() {
	local quarter=$((($(now_ms) - start_ms) / (seconds * 250))) name held pages

	for name in "${!pid[@]}"; do
		expect_alive "$name"
	done
	for name in "${lasting[@]}"; do
		held=("/proc/${pid[$name]}/fd"/*)
		read -r _ pages _ <"/proc/${pid[$name]}/statm"
		echo "$((quarter < 3 ? quarter : 3)) $name $((pages * page_kib)) ${#held[@]}"
	done >>samples
}

# pause TICKS: each a fifth of a second.
pause() {
	local tick

	for ((tick = 0; tick < $1; tick++)); do
		sleep 0.2
		sample
	done
}

# strike kill|stop|restart NAME: for a time that is sometimes over its links' timeout.
strike() {
	local ticks=$((RANDOM % 8))

	case $1 in
	stop)
		kill -STOP "${pid[$2]}"
		pause $((ticks + 1))
		kill -CONT "${pid[$2]}"
		;;
	kill | restart)
		if [[ $1 == kill ]]; then
			kill -KILL "${pid[$2]}"
			wait "${pid[$2]}" 2>/dev/null || (($? == 128 + 9)) || expect_alive "$2"
		else
			finish "$2"
		fi
		unset "pid[$2]"
		pause "$ticks"
		start "$2"
		;;
	esac
	faults[$1]=$((faults[$1] + 1))
	[[ $2 != *sluiced ]] || daemon_faults=$((daemon_faults + 1))
}

has_reloaded() {
	expect_alive "$1"
	(($(grep -c reloaded "$1.log") > $2))
}

# Add a key, put it first, or remove the old one; and have every node reload.
rotate() {
	local name
	local -A count

	case $((key_steps++ % 3)) in
	0) new_key=$(key_line) && keys_write keys "$key" "$new_key" ;;
	1) keys_write keys "$new_key" "$key" ;;
	# A proof must cross each link first, and a daemon may only just have come back.
	2) pause 5 && key=$new_key && keys_write keys "$key" ;;
	esac
	for name in "${nodes[@]}"; do
		count[$name]=$(grep -c reloaded "$name.log" || true)
		kill -HUP "${pid[$name]}"
	done
	for name in "${nodes[@]}"; do
		await "$name to reload" has_reloaded "$name" "${count[$name]}"
	done
}

# The first strikes are fixed, so that even a short run has each kind.
torment() {
	local kinds=(kill kill stop restart)
	local opening=('kill b-udp' 'kill a-sluiced' 'stop a-xdp' 'restart a-shm3') kind name

	while (($(now_ms) - start_ms < seconds * 1000 || ${#opening[@]} > 0)); do
		pause $((2 + RANDOM % 4))
		kind=${kinds[RANDOM % 4]} name=${mortal[RANDOM % ${#mortal[@]}]}
		((${#opening[@]} == 0)) || read -r kind name <<<"${opening[0]}"
		opening=("${opening[@]:1}")
		strike "$kind" "$name"
		[[ -z ${SLUICE_TEST_SEALED-} ]] || rotate
	done
}

report() {
	local status=0 stat

	echo "Processes: ${faults[kill]} kills, ${faults[stop]} stops and ${faults[restart]}" \
		"restarts; $daemon_faults of these were the daemon's"
	[[ -z ${SLUICE_TEST_SEALED-} ]] || echo "Keys: $((key_steps / 3)) rotations"
	cat ledger ./*.log | awk -f "$here/ledger.awk" || status=1
	awk -v slack_kib=$((seconds < 120 ? 8192 : 2048)) -f "$here/flat.awk" samples || status=1
	read -ra stat </proc/$$/stat
	echo "CPU: $(((stat[15] + stat[16]) * 100000 / $(getconf CLK_TCK) / ($(now_ms) - start_ms)))%" \
		"of one core"
	return "$status"
}

echo "Soaking for $seconds s with seed $seed"
page_kib=$(($(getconf PAGESIZE) / 1024))
daemon_faults=0
key_steps=0
bed_build 1
[[ -z ${SLUICE_TEST_SEALED-} ]] || keys_use keys
: >ledger
plan_links
spoil_network
for name in a-sluiced b-sluiced "${nodes[@]}"; do
	start "$name"
done
start_ms=$(now_ms)
torment

expect_faults
on router nft --json list table ip faults | jq --raw-output '[.. | .counter? // empty | .packets]
	| "Router: \(.[0]) packets lost, \(.[1]) damaged and \(.[2] + .[3]) doubled"'
heal
# Dialers first, so that nobody dials a node that has left.
for ((i = ${#nodes[@]} - 1; i >= 0; i--)); do
	finish "${nodes[i]}"
done
finish a-sluiced
finish b-sluiced
report
echo "Nothing was lost, doubled, reordered or damaged unreported, and nothing grew."
