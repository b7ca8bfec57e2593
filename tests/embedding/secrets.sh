#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Where a process with keys has them and has them not, and what it loads and refuses.
#
#   secrets.sh BUILD SCENARIO [ARGUMENT...]

# shellcheck source=tests/system/actors.sh
source "$(dirname "$0")/../system/actors.sh"

sluice=$build/apps/sluice

# expect_none BUT WHERE...: BUT matches the kinds of key that may be there.
expect_none() {
	local found

	found=$(find_keys "${@:2}")
	! grep -vE "^($1) |^$" <<<"$found" || fail "those keys were found"
}

# core_of NAME: end it, and leave its core file as NAME.core.
core_of() {
	kill_now "$1" ABRT
	mv core* "$1.core"
	grep -qa SLUICE_KEY_FILE "$1.core" || fail "the core file does not have the stack"
}

counters_of() {
	find "/proc/${pid[$1]}/fd" -lname '/memfd:*' | grep .
}

# meet: a calls b, and they use the connection in every way that touches a key.
meet() {
	start_sealed a udp :
	start_sealed b udp :7000
	spawn b "$sluice" capture "${pid[b]}" -w capture.pcap 2>capture.log
	pid[capture]=$!
	await "the capture" test -s capture.log
	call a b "$(address_of b):7000"
	carry a b 1
	rekey a b 1
	rekey b a 1
	rotate a b
	carry b a 1
	kill_now capture TERM
	expect_figure a allocations 0
	expect_figure b allocations 0
}

# NAME NUMBER: of a back end. OpenSSL keeps the latest packet keys on its heap.
test_keys() {
	local kind excused=none found

	[[ $(</proc/sys/kernel/core_pattern) =~ ^core[^/]*$ ]] ||
		skip "needs core files in the working folder"
	ulimit -c unlimited
	[[ $1 != openssl ]] || excused=packet
	export SLUICE_TEST_AES=$2 SLUICE_KEY_LOG=key-log SLUICE_TEST_EPHEMERALS=ephemerals
	head -c 1M /dev/urandom >stream

	meet
	found=$(find_keys "${pid[a]}" a.keys key-log ephemerals)
	for kind in "key in ${pid[a]}" "packet in ${pid[a]}" text log ephemeral; do
		grep -q "^$kind" <<<"$found" || fail "the search does not find '$kind'"
	done
	expect_none 'key|packet' "${pid[a]}" "${pid[b]}"
	(($(stat -c %s capture.pcap) > 100000)) || fail "the capture has little: $(<capture.log)"
	# shellcheck disable=SC2046 # one word for each file
	expect_none none capture.pcap $(counters_of a) $(counters_of b)

	core_of a
	expect_none "$excused" a.core

	# Right after a handshake on either side, and in the middle of one.
	start_sealed a udp :
	start_sealed b2 udp :7002
	call a b2 "$(address_of b):7002"
	core_of a
	core_of b2
	rule forward 'iifname to-b udp length > 200 counter drop'
	start_sealed a2 udp :
	tell a2 connect "$(address_of b):7000" 30000
	expect b ^incoming 2
	core_of a2
	heal
	expect_none "$excused" a.core b2.core a2.core

	kill_now b
	meet
	tell a close
	tell b close
	expect_none none "${pid[a]}" "${pid[b]}"
	core_of a
	core_of b
	expect_none none a.core b.core
}

has_cipher() {
	grep -qE 'libsluice-aes|libIPSec_MB|libcrypto' "/proc/$1/maps"
}

is_listening() {
	[[ $(on a ss -Huln "sport = $1") ]]
}

# refused WORDS COMMAND...: it will not listen, and says why in one line.
refused() {
	local said status=0

	said=$(on a timeout 20 "${@:2}" cat --listen :7000 2>&1 </dev/null) || status=$?
	[[ $status == 1 && $said == *"$1"* && $said != *$'\n'* ]] ||
		fail "${*:2} gave $status, and said: $said"
}

# FOLDER: where this build would be installed.
test_module() {
	local module

	spawn a "$sluice" cat --listen :7001
	await "the listener" is_listening 7001
	on a "$sluice" ping 127.0.0.1:7001 --count 1 >/dev/null
	! has_cipher $! || fail "a program with no keys has loaded the cipher"

	keys_use keys
	spawn a "$sluice" cat --listen :7002
	await "the cipher to be loaded" has_cipher $!

	# A copy has lost its way to the module.
	module=$("$sluice" --version)
	module=libsluice-aes-${module##* }.so
	[[ ! -e $1/$module ]] || mount --bind /dev/null "$1/$module"
	cp "$sluice" moved
	refused "Install $module" env -u LD_LIBRARY_PATH ./moved
}

test_privileges() {
	local user=(setpriv --reuid 65534 --regid 65534 --clear-groups)

	keys_use keys
	cp "$sluice" setuid
	chmod 4755 setuid
	refused 'has gained privileges' "${user[@]}" ./setuid
	cp "$sluice" setcap
	setcap cap_net_raw+ep setcap
	refused 'has gained privileges' "${user[@]}" ./setcap
}

bed_build 1
"test_$2" "${@:3}"
