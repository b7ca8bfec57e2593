/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps that protocol scenarios share. Each fails the running test if it cannot be taken. */
#ifndef SLUICE_TESTS_PROTOCOL_SCENARIO_H
#define SLUICE_TESTS_PROTOCOL_SCENARIO_H

#include <check.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/base.h"
#include "tests/sim/sim.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Time for a clean link to fall quiet, and far short of the default peer timeout. */
#define SETTLE_NS (20 * SIM_MS)

/* One for each file. */
void add_all_to_all_tests(TCase *tc);
void add_arguments_tests(TCase *tc);
void add_atomics_tests(TCase *tc);
void add_backlog_tests(TCase *tc);
void add_borrowing_tests(TCase *tc);
void add_buffers_tests(TCase *tc);
void add_calls_tests(TCase *tc);
void add_closing_tests(TCase *tc);
void add_congestion_tests(TCase *tc);
void add_copies_tests(TCase *tc);
void add_credits_tests(TCase *tc);
void add_delivery_tests(TCase *tc);
void add_device_tests(TCase *tc);
void add_feeds_tests(TCase *tc);
void add_floods_tests(TCase *tc);
void add_forgery_tests(TCase *tc);
void add_frames_tests(TCase *tc);
void add_handshake_tests(TCase *tc);
void add_hoarding_tests(TCase *tc);
void add_identity_tests(TCase *tc);
void add_key_log_tests(TCase *tc);
void add_lanes_tests(TCase *tc);
void add_lazy_tests(TCase *tc);
void add_liveness_tests(TCase *tc);
void add_memory_tests(TCase *tc);
void add_moving_tests(TCase *tc);
void add_pacing_tests(TCase *tc);
void add_parting_tests(TCase *tc);
void add_path_tests(TCase *tc);
void add_patience_tests(TCase *tc);
void add_prices_tests(TCase *tc);
void add_probing_tests(TCase *tc);
void add_reconnecting_tests(TCase *tc);
void add_recovery_tests(TCase *tc);
void add_refusals_tests(TCase *tc);
void add_remote_tests(TCase *tc);
void add_resets_tests(TCase *tc);
void add_rotation_tests(TCase *tc);
void add_routes_tests(TCase *tc);
void add_scale_tests(TCase *tc);
void add_secrecy_tests(TCase *tc);
void add_segments_tests(TCase *tc);
void add_shares_tests(TCase *tc);
void add_sharing_tests(TCase *tc);
void add_stalls_tests(TCase *tc);
void add_strangers_tests(TCase *tc);
void add_tagged_tests(TCase *tc);
void add_timing_tests(TCase *tc);
void add_unmatched_tests(TCase *tc);
void add_vast_tests(TCase *tc);
void add_violations_tests(TCase *tc);

/* Hosts SIM_A and SIM_B, not connected. */
struct sim *two_hosts(const struct sim_config *config, const struct sim_host_config *both);
/*
 * Those two, connected, where @old offers no feature bits and has no keys, as the first release
 * does.
 */
struct sim *pair_with_old(unsigned int old, const struct sim_host_config *both);
/* SIM_A as @hub, and hosts 1 to @count, which use little memory, each connected to it. */
struct sim *star(const struct sim_config *config, const struct sim_host_config *hub,
		 unsigned int count);

sluice_peer_t handle_of(struct sim *s, unsigned int host, unsigned int other);
/* Packets that failed their CRC, or in a sealed world their tag. */
uint64_t damaged_count(struct sim *s, unsigned int host);
struct sluice_limits limits_of(struct sim *s, unsigned int host);
struct sluice_credits credits_of(struct sim *s, unsigned int from, unsigned int to);
struct sluice_cost price_of(struct sim *s, unsigned int host, enum sluice_op op, size_t len);
void disconnect(struct sim *s, unsigned int host, unsigned int other, uint32_t reason,
		uint32_t flags);
/* Have @host consume again. Nothing wakes an application for events that it has declined. */
void resume(struct sim *s, unsigned int host);
/* Cap what @from may have unconsumed at @to, from the receiver's side, and let it take hold. */
void cap_receiver(struct sim *s, unsigned int from, unsigned int to, struct sluice_cost cap);

/* sim_send() by sluice_inject(), and by sluice_commit() of a reservation at @data. */
int inject_checked(struct sim *s, unsigned int from, unsigned int to, size_t len, uint32_t flags);
int commit_checked(struct sim *s, unsigned int from, unsigned int to,
		   sluice_reservation_t reservation, void *data, size_t len);

/* Send until refused, while no time passes. Returns how many were accepted. */
uint64_t send_until_refused(struct sim *s, unsigned int from, unsigned int to, size_t len);
/* The same, until time brings no more credit; so @to must not be consuming. */
uint64_t saturate(struct sim *s, unsigned int from, unsigned int to, size_t len);

struct flow {
	unsigned int from;
	unsigned int to;
	size_t len;
	uint64_t count; /* still to be sent */
	uint32_t flags;
};

/* Send all of every stream by polling and retrying alone, and run until it is delivered. */
void run_flows(struct sim *s, struct flow *streams, size_t count, uint64_t timeout_ns);
/* One stream, within a second. */
void transfer(struct sim *s, unsigned int from, unsigned int to, size_t len, uint64_t count);
/* A few small messages each way between SIM_A and SIM_B, once they have connected. */
void transfer_both_ways(struct sim *s);

/* Poll @host by hand until its next event, which must be of @type. It stays in SIM_MANUAL. */
struct sluice_event expect_event(struct sim *s, unsigned int host, enum sluice_event_type type);
/* Run until @host has the last event of @other, which must have @status. */
struct sluice_event expect_end(struct sim *s, unsigned int host, unsigned int other, int status);

/* A filter that copies, in order, the frames that leave SIM_A for SIM_B. */
struct wiretap {
	struct sim_frame *frames[64];
	size_t count;
	enum sim_verdict verdict; /* on the originals: SIM_PASS or SIM_DROP */
};

sim_filter_fn tap_frames;

#endif
