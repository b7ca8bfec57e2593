#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# SLUICE_PATIENT between real processes, across a Linux router or by shared memory.
#
#   patience.sh BUILD SCENARIO KIND

# shellcheck source=tests/system/actors.sh
source "$(dirname "$0")/actors.sh"

timeout_ms=200
kind=$3

# The caller is `a`. Shared memory needs the listener on the same host.
if [[ $kind == shm ]]; then
	other=a2 host='' death=ECONNRESET
else
	other=b host=$(address_of b) death='(ETIMEDOUT|EHOSTUNREACH)'
fi

export SLUICE_TEST_PATIENT=1

actors_start() {
	start a "$kind" ''
	start "$other" "$kind" :7000
}

meet() {
	call a "$other" "$host:7000"
	tell a timeout "$timeout_ms"
}

signal() {
	kill "-$1" "${pid[$other]}"
}

has_outlived() {
	figure_is a silent_ms '[0-9]+' || fail "the stopped peer has ended"
	((value > $1 * timeout_ms))
}

# outlive COUNT: of timeouts.
outlive() {
	await "$1 timeouts of silence" has_outlived "$1"
}

test_stopped() {
	actors_start
	meet
	tell "$other" timeout "$timeout_ms"
	signal STOP
	tell a say meanwhile
	outlive 3
	signal CONT
	expect "$other" '^heard meanwhile$'
	converse a "$other"
	expect_figure a opened 1

	signal STOP
	outlive 1
	kill_now "$other"
	expect a "^ended $death"
}

test_killed() {
	actors_start
	meet
	kill_now "$other"
	expect a "^ended $death"

	tell a connect "$host:7000" "$timeout_ms"
	expect a ^ended 2
}

test_connect() {
	actors_start
	signal STOP
	tell a connect "$host:7000" "$timeout_ms"
	outlive 2
	signal CONT
	expect a ^connected
	converse a "$other"
}

test_unset() {
	unset SLUICE_TEST_PATIENT
	actors_start
	meet
	signal STOP
	expect a '^ended ETIMEDOUT'
}

test_link_down() {
	actors_start
	meet
	signal STOP
	outlive 1
	ip -n b link set eth0 down
	expect a '^ended (ETIMEDOUT|EHOSTUNREACH)'
}

# The host would answer a call by TCP.
test_firewall() {
	actors_start
	rule forward "meta l4proto udp counter drop"
	tell a connect "$host:7000" "$timeout_ms"
	expect a '^ended ETIMEDOUT'
	expect_faults
}

bed_build 1
"test_$2"
