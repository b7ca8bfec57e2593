/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/protocol/ops.h"

/* Sources start at this many different places in one pattern. */
#define SOURCE_STARTS 65521

#define PATIENCE_NS (5 * SIM_S)

const size_t lengths[LENGTH_COUNT] = { 0, SMALL_BYTES, 4 * KIB, 8 * KIB, 8 * KIB + 1, LARGE_BYTES };

const struct sim_config lossy_world = {
	.seed = 1,
	.link = { .loss = 0.05, .duplication = 0.05, .reordering = 0.1 },
};

static uint8_t pattern[HUGE_BYTES + SOURCE_STARTS];
static struct op *ops;
static uint64_t op_count;
static uint64_t turn_count;

static unsigned int add_host(struct sim *s, const struct sluice_options *options)
{
	struct sim_host_config host = { .handler = ops_record };

	if (options)
		host.options = *options;
	return sim_add_host(s, &host);
}

struct sim *ops_pair_with(const struct sim_config *config, const struct sluice_options *a,
			  const struct sluice_options *b)
{
	struct sim *s = sim_create(config);

	add_host(s, a);
	add_host(s, b);
	sim_connect(s, SIM_A, SIM_B);
	sim_run_for(s, SIM_MS);
	return s;
}

struct sim *ops_pair(void)
{
	return ops_pair_with(NULL, NULL, NULL);
}

unsigned int ops_add_sender(struct sim *s)
{
	const unsigned int host = add_host(s, NULL);

	sim_connect(s, host, SIM_B);
	sim_run_for(s, SIM_MS);
	return host;
}

/* Whole messages outlast their peers, so only those that a receive cannot take are leaks. */
static void discard_unmatched(struct sim *s)
{
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);
	struct sluice_match match;
	struct sluice_event event;

	sluice_disconnect(ep, sender_of(s), 0, SLUICE_ABORT);
	while (sluice_probe(ep, SLUICE_ANY_PEER, 0, ANY_TAG, &match, SLUICE_CLAIM) == 0) {
		SIM_CHECK(s, sluice_recv_claimed(ep, match.claim, NULL, 0, NULL) == 0,
			  "no discard");
		sluice_poll(ep, &event, 1);
	}
}

void ops_destroy(struct sim *s)
{
	discard_unmatched(s);
	sim_destroy(s);
	while (ops) {
		struct op *op = ops;

		ops = op->next;
		op_free_buffer(op);
		free(op);
	}
}

void ops_record(struct sim *s, unsigned int host, const struct sluice_event *events, size_t count,
		void *arg)
{
	for (const struct sluice_event *event = events; event < events + count; event++) {
		if (event->type != SLUICE_EVENT_SENT && event->type < SLUICE_EVENT_RECEIVED) {
			sim_record(s, host, event, 1, arg);
			continue;
		}

		struct op *op = event->context;

		SIM_CHECK(s, op->turn == 0, "host %u: event %u is an operation's second", host,
			  event->type);
		op->event = *event;
		op->turn = ++turn_count;
	}
}

static struct op *op_new(void *data, size_t len)
{
	struct op *op = malloc(sizeof(*op));

	*op = (struct op){ .iov = { data, len }, .imm = ++op_count, .next = ops };
	ops = op;
	return op;
}

struct op *op_source(uint64_t tag, size_t len)
{
	static bool is_filled;
	struct op *op = op_new(pattern + op_count % SOURCE_STARTS, len);

	if (!is_filled)
		sim_fill(pattern, sizeof(pattern), 0);
	is_filled = true;
	op->tag = tag;
	return op;
}

struct op *op_sink(size_t len)
{
	struct op *op = op_new(calloc(1, MAX(len, 1)), len);

	op->owns_buffer = true;
	return op;
}

void op_free_buffer(struct op *op)
{
	if (op->owns_buffer)
		free(op->iov.iov_base);
	op->owns_buffer = false;
}

bool is_zero(const void *data, size_t len)
{
	const uint8_t *bytes = data;

	return len == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0);
}

void await_op(struct sim *s, const struct op *op, int status)
{
	SIM_RUN_UNTIL(s, op->turn != 0, PATIENCE_NS);
	SIM_CHECK(s, op->event.status == status, "event %u has status %d in place of %d",
		  op->event.type, op->event.status, status);
}

void expect_pending(struct sim *s, const struct op *op)
{
	sim_run_for(s, SETTLE_NS);
	SIM_CHECK(s, op->turn == 0, "event %u came early, with status %d", op->event.type,
		  op->event.status);
}

int try_send(struct sim *s, unsigned int from, struct op *send, uint32_t flags)
{
	const struct sluice_event done = { .type = SLUICE_EVENT_SENT,
					   .context = send,
					   .len = send->iov.iov_len };
	const int result = sluice_send_tagged(sim_ep(s, from), handle_of(s, from, SIM_B),
					      &send->iov, 1, send->tag, send->imm, send, flags);

	if (result != 1 || !(flags & SLUICE_BUFFERED))
		return result;
	ops_record(s, from, &done, 1, NULL);
	return 0;
}

struct op *send_from(struct sim *s, unsigned int from, uint64_t tag, size_t len)
{
	const uint64_t limit_ns = sim_now(s) + PATIENCE_NS;
	struct op *send = op_source(tag, len);
	int err;

	while ((err = try_send(s, from, send, SLUICE_COMPLETION)) == -EAGAIN)
		SIM_CHECK(s, sim_step(s, limit_ns), "no credit for tag %" PRIu64 ", by limit %u",
			  tag, credits_of(s, from, SIM_B).limit);
	SIM_CHECK(s, err == 0, "a tagged send gave %d", err);
	return send;
}

struct op *send_tag(struct sim *s, uint64_t tag, size_t len)
{
	return send_from(s, SIM_A, tag, len);
}

struct op *send_ahead(struct sim *s, uint64_t tag, size_t len)
{
	struct op *send = send_tag(s, tag, len);

	sim_run_for(s, SETTLE_NS);
	return send;
}

sluice_peer_t sender_of(struct sim *s)
{
	return handle_of(s, SIM_B, SIM_A);
}

int try_post(struct sim *s, sluice_peer_t peer, uint64_t tag, uint64_t ignore, struct op *receive)
{
	return sluice_recv(sim_ep(s, SIM_B), peer, &receive->iov, 1, tag, ignore, receive, 0);
}

struct op *post(struct sim *s, sluice_peer_t peer, uint64_t tag, uint64_t ignore, size_t len)
{
	struct op *receive = op_sink(len);
	const int err = try_post(s, peer, tag, ignore, receive);

	SIM_CHECK(s, err == 0, "a receive gave %d", err);
	return receive;
}

struct op *post_tag(struct sim *s, uint64_t tag, size_t len)
{
	return post(s, sender_of(s), tag, 0, len);
}

void expect_delivery(struct sim *s, const struct op *receive, const struct op *send)
{
	const struct sluice_event *event = &receive->event;
	const size_t len = send->iov.iov_len;

	await_op(s, receive, 0);
	SIM_CHECK(s, event->type == SLUICE_EVENT_RECEIVED, "a receive had event %u", event->type);
	SIM_CHECK(s, event->imm == send->imm && event->tag == send->tag,
		  "message %" PRIu64 ", with tag %" PRIu64 ", came in place of %" PRIu64,
		  event->imm, event->tag, send->imm);
	SIM_CHECK(s,
		  event->len == len && event->message_len == len &&
			  memcmp(receive->iov.iov_base, send->iov.iov_base, len) == 0,
		  "message %" PRIu64 " is damaged", send->imm);
}

void collect(struct sim *s, const struct op *send)
{
	struct op *receive = post_tag(s, send->tag, send->iov.iov_len);

	expect_delivery(s, receive, send);
	op_free_buffer(receive);
}

struct op *region_new(struct sim *s, size_t len, uint32_t rights)
{
	struct op *region = op_sink(len);

	ck_assert_int_eq(sluice_register(sim_ep(s, SIM_B), region->iov.iov_base, len, rights,
					 region, &region->tag),
			 0);
	return region;
}

int try_access(struct sim *s, enum sluice_op kind, struct op *op, sluice_key_t key, uint64_t offset,
	       uint32_t flags)
{
	return (kind == SLUICE_OP_PUT ? sluice_put
				      : sluice_get)(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B),
						    &op->iov, 1, key, offset, op->imm, op, flags);
}

struct op *start_access(struct sim *s, enum sluice_op kind, sluice_key_t key, uint64_t offset,
			size_t len, uint32_t flags)
{
	struct op *op = kind == SLUICE_OP_PUT ? op_source(0, len) : op_sink(len);
	const int err = try_access(s, kind, op, key, offset, flags | SLUICE_QUEUE);

	SIM_CHECK(s, err == 0, "an access gave %d", err);
	return op;
}
