/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of a flow that sleeps when it can, over Sluice or kernel TCP. It prints a log as JSON.
 *
 *     load listen|connect cubic|bbr|DEVICE IPv4 PORT CALL_BYTES ABSENT_HOSTS
 *
 * With CALL_BYTES zero, the side that connects streams and the listener logs what arrives.
 * Otherwise it makes one call at a time and logs the answered ones, so its longest gap is its
 * slowest call. Over Sluice it may also dial the ABSENT_HOSTS addresses after the listener's.
 *
 * All ends of a run keep one time: each says "ready", and then reads from stdin when to start and
 * when to end, in nanoseconds of CLOCK_MONOTONIC.
 */
#include "tests/bench/load/load.h"

#include <arpa/inet.h>
#include <err.h>
#include <string.h>

int main(int argc, char **argv)
{
	static struct meter meter;
	struct job job = { .address.sin_family = AF_INET };
	uint64_t port;

	if (argc != 7 || inet_pton(AF_INET, argv[3], &job.address.sin_addr) != 1 ||
	    !cli_size("PORT", argv[4], 1, UINT16_MAX, &port) ||
	    !cli_size("CALL_BYTES", argv[5], 0, MAX_CALL_BYTES, &job.call_bytes) ||
	    !cli_size("ABSENT_HOSTS", argv[6], 0, 1000, &job.absent_hosts))
		errx(EXIT_USAGE, "usage: load listen|connect cubic|bbr|DEVICE IPv4 PORT CALL_BYTES "
				 "ABSENT_HOSTS");
	job.transport = argv[2];
	job.address.sin_port = htons(port);

	const bool tcp = strcmp(job.transport, "cubic") == 0 || strcmp(job.transport, "bbr") == 0;

	if (strcmp(argv[1], "listen") == 0)
		(tcp ? over_tcp_listen : over_sluice_listen)(&job, &meter);
	else
		(tcp ? over_tcp_connect : over_sluice_connect)(&job, &meter);
	return !meter_print(&meter);
}
