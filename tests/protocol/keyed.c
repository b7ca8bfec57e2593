/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/protocol/keyed.h"

const struct sim_config keyed_world = { .keys = OLD_KEY };

struct sim *keyed_hosts(uint64_t seed, const char *a_keys, const char *b_keys)
{
	struct sim *s = sim_create(&(struct sim_config){ .seed = seed, .keys = OLD_KEY });

	sim_add_host(s, &(struct sim_host_config){ .keys = a_keys });
	sim_add_host(s, &(struct sim_host_config){ .keys = b_keys });
	return s;
}

struct sim *keyed_pair(void)
{
	return sim_connected_pair_with(&keyed_world, NULL);
}

void set_keys(struct sim *s, unsigned int host, const char *text)
{
	ck_assert_int_eq(sim_set_keys(s, host, text), 0);
}

void dial(struct sim *s, unsigned int from, unsigned int to, const char *identity)
{
	const struct sluice_connect_options options = { .timeout_ns = BRIEF_NS,
							.identity = identity };

	ck_assert_int_eq(sim_start_connect(s, from, to, &options), 0);
}

struct conn *conn_of(struct sim *s, unsigned int host, unsigned int other)
{
	struct peer *peer = peers_by_handle(&sim_ep(s, host)->peers, handle_of(s, host, other));

	SIM_CHECK(s, peer != NULL, "host %u has no peer at %u", host, other);
	return &peer->conn;
}

void expect_working(struct sim *s)
{
	transfer_both_ways(s);
	sim_run_for(s, SETTLE_NS);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended && !sim_peer(s, SIM_B, SIM_A)->ended);
}

void expect_undisturbed(struct sim *s)
{
	expect_working(s);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers_opened, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 1);
}

void expect_identity(struct sim *s, unsigned int host, unsigned int other, const char *name)
{
	char given[SLUICE_IDENTITY_MAX];

	ck_assert_int_eq(sluice_peer_identity(sim_ep(s, host), handle_of(s, host, other), given,
					      sizeof(given)),
			 0);
	ck_assert_str_eq(given, name);
}

void expect_explained(struct sim *s, unsigned int host, unsigned int other, int status,
		      const char *words)
{
	const struct sluice_event last = expect_end(s, host, other, status);

	ck_assert_msg(last.data != NULL && memmem(last.data, last.len, words, strlen(words)),
		      "no '%s' in '%.*s'", words, (int)last.len,
		      last.data ? (const char *)last.data : "");
}

static bool is_sealed_hello(const struct sim_frame *frame)
{
	return sim_frame_kind(frame) == HANDSHAKE_HELLO && frame->len_bytes > 2 * HANDSHAKE_BYTES;
}

static enum sim_verdict record_frame(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct recording *recording = arg;
	const bool drops = (recording->dropped_kinds & KIND_BIT(sim_frame_kind(frame))) ||
			   (recording->drops_sealed_hellos && is_sealed_hello(frame));

	SIM_CHECK(s, recording->count < COUNT_OF(recording->frames), "the recording is full");
	recording->frames[recording->count++] = sim_frame_copy(s, frame);
	return drops ? SIM_DROP : SIM_PASS;
}

void record(struct sim *s, struct recording *recording)
{
	sim_set_filter(s, recording != NULL ? record_frame : NULL, recording);
}

struct sim_frame *recorded(const struct recording *recording, unsigned int from, unsigned int kind)
{
	for (size_t i = recording->count; i-- > 0;) {
		struct sim_frame *frame = recording->frames[i];

		if (frame->from == from && sim_frame_kind(frame) == kind &&
		    (kind != HANDSHAKE_HELLO || is_sealed_hello(frame)))
			return frame;
	}
	return NULL;
}

struct sim *hosts_with_welcome_lost(struct recording *recording)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);

	*recording = (struct recording){ .dropped_kinds = KIND_BIT(HANDSHAKE_WELCOME) };
	record(s, recording);
	dial(s, SIM_A, SIM_B, NULL);
	SIM_RUN_UNTIL(s, recorded(recording, SIM_B, HANDSHAKE_WELCOME), SIM_MS);
	return s;
}

size_t count_signed_resets(struct sim *s, const struct recording *recording)
{
	struct handshake hs;
	size_t count = 0;

	for (size_t i = 0; i < recording->count; i++)
		count += sim_frame_read(s, recording->frames[i], &hs) &&
			 hs.kind == HANDSHAKE_RESET && hs.is_signed;
	return count;
}

void deliver_now(struct sim *s, struct sim_frame *frame)
{
	sim_release(s, frame, 0);
	sim_run_for(s, 2 * SIM_POLL_NS);
}

void deliver_as(struct sim *s, const struct sim_frame *frame, unsigned int from, unsigned int to)
{
	SIM_CHECK(s, frame != NULL, "there was no such frame");
	deliver_now(s, sim_frame_new(s, from, to, frame->data, frame->len_bytes));
}

void deliver_forged(struct sim *s, unsigned int from, unsigned int to, struct handshake hs)
{
	hs.version = WIRE_VERSION;
	deliver_now(s, sim_frame_forge(s, from, to, &hs));
}
