#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# verbs.sh SLUICE: inside the guest, carry traffic over Soft-RoCE, and see each refusal explained.
set -euo pipefail

# shellcheck source=tests/support/keys.sh
source "$(dirname "$0")/../support/keys.sh"

sluice=$1

# refused WORDS COMMAND...: it fails, with one line that has WORDS in it.
refused() {
	local said

	if said=$(timeout 20 "${@:2}" 2>&1 </dev/null) || [[ $said != *"$1"* || $said == *$'\n'* ]]; then
		echo "expected '$1', got '$said'"
		exit 1
	fi
}

# The stream is sealed, and all after it is not.
keys_use /tmp/keys
head -c 4M /dev/urandom >/tmp/sent
timeout 60 "$sluice" cat --dev verbs:rxe0 --listen :7000 </dev/null >/tmp/received &
until [[ $(ss -Huln 'sport = 7000') ]] || ! kill -0 $!; do
	sleep 0.1
done
# The port goes down in the middle of the stream, and comes back.
{
	head -c 2M /tmp/sent
	ip link set wire down
	sleep 0.3
	ip link set wire up
	tail -c 2M /tmp/sent
} | timeout 60 "$sluice" cat --dev verbs:rxe0 --to 198.18.0.1:7000
wait $!
sha256sum /tmp/sent /tmp/received
cmp /tmp/sent /tmp/received
unset SLUICE_KEY_FILE

# Each flow has a queue pair of its own, since this device cannot be shared.
timeout 60 "$sluice" perf latency --dev verbs:rxe0 --flows 2 --seconds 0.1

listen=("$sluice" cat --listen :7000 --dev)
refused 'no RDMA device' "${listen[@]}" verbs:absent
refused 'ulimit -l' prlimit --memlock=65536 setpriv --bounding-set -ipc_lock "${listen[@]}" verbs:rxe0
# At this limit, libibverbs would add a warning of its own.
refused 'ulimit -l' prlimit --memlock=32768 setpriv --reuid 65534 "${listen[@]}" verbs:rxe0
chmod 0 /dev/infiniband/uverbs0
refused 'write access' setpriv --bounding-set -dac_override "${listen[@]}" verbs:rxe0
ip addr flush dev wire
sleep 1
refused 'no RoCE v2 GID' "${listen[@]}" verbs:rxe0
ip link set wire down
refused 'is down' "${listen[@]}" verbs:rxe0
