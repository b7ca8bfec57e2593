/* SPDX-License-Identifier: BSD-3-Clause */
/* A stream that sends to itself, chunk by chunk: no connection, no path and no packets. */
#include <stdlib.h>

#include "proto/stream/stream.h"
#include "tests/support/suite.h"
#include "tests/unit/arena.h"

#define FIRST	   (UINT32_MAX - 1)
#define ROOM_BYTES 1000
#define MAX_CHUNKS 32

static struct scheduler scheduler;
static struct streams shared;
static struct task task;
static struct traffic traffic;
static struct stream stream;
static struct arena arena;
static const struct capacity network = { .room_bytes = MIB,
					 .packet_bytes = WIRE_HEADER_BYTES + ROOM_BYTES };
static uint8_t text[20000];

/* What has left, in order. */
static struct sent {
	struct piece piece;
	struct chunk chunk;
	uint8_t data[ROOM_BYTES];
} sent[MAX_CHUNKS];
static size_t sent_count;

static void lay_out(void)
{
	const struct stream_config config = { .stream_count = 1,
					      .datagram_bytes = network.packet_bytes,
					      .receive_cap = CREDIT_UNLIMITED,
					      .max_message_bytes = sizeof(text),
					      .bulk_bytes = sizeof(text) };

	scheduler_init(&scheduler, &arena, 1);
	streams_init(&shared, &config, &scheduler, &arena);
}

static void setup(void)
{
	lay_out();
	arena = (struct arena){ .base = memset(aligned_alloc(CACHE_LINE_BYTES, arena.used_bytes), 0,
					       arena.used_bytes) };
	lay_out();
	arena_provide(&arena);
	task_init(&task, &scheduler);
	stream_init(&stream, &shared, &task, &network, &traffic, FIRST);
	stream_open(&stream, FIRST, CREDIT_FLOOR, sizeof(text));
	for (size_t i = 0; i < sizeof(text); i++)
		text[i] = (uint8_t)(i % 251);
}

static void teardown(void)
{
	arena_discard(&arena);
}

static bool accept_text(size_t len, uint32_t flags)
{
	const struct iovec iov = { text, len };
	const struct message message = {
		.iov = &iov, .iov_count = 1, .len_bytes = len, .flags = flags
	};

	if (!tx_credit_request(&stream.tx, message_price(&message)))
		return false;
	sendq_accept(&stream, &message);
	return true;
}

/* Send all that may leave. Returns how many bursts that took. */
static unsigned int send_all(void)
{
	unsigned int bursts = 0;

	for (struct piece piece; sendq_next(&stream, RNDV_ALL, &piece); bursts++) {
		struct chunk chunk = { 0 };
		const uint32_t count = sendq_cut(&stream, &piece, ROOM_BYTES, &chunk);

		for (uint32_t i = 0; i < count; i++) {
			struct sent *one = &sent[sent_count++];

			*one = (struct sent){ { piece.desc, chunk.offset, piece.len_bytes },
					      chunk,
					      { 0 } };
			sendq_read(&stream, &piece, &chunk, one->data);
			one->chunk.data = one->data;
			if (chunk.type == RECORD_PARCEL)
				one->chunk.total_bytes = chunk.len_bytes;
		}
		sendq_on_sent(&stream, &piece, count);
	}
	return bursts;
}

static void deliver(size_t index)
{
	const struct chunk *chunk = &sent[index].chunk;

	ck_assert_int_eq(chunk->type == RECORD_BULK ? rndv_on_chunk(&stream, chunk)
						    : recvq_on_chunk(&stream, chunk),
			 VERDICT_TAKEN);
}

static void acknowledge(size_t index)
{
	tx_desc_on_delivered(sent[index].piece.desc, (uint32_t)sent[index].piece.len_bytes);
	sendq_retire(&stream);
}

static struct event *next_event(enum event_kind kind)
{
	struct event *event = STAILQ_FIRST(&scheduler.events);

	ck_assert_ptr_nonnull(event);
	ck_assert_int_eq(event->kind, kind);
	STAILQ_REMOVE_HEAD(&scheduler.events, link);
	STAILQ_NEXT(event, link) = NULL;
	return event;
}

/* The next event has one message of @len bytes, which is then consumed. */
static void expect_message(size_t len)
{
	struct rx_desc *desc = container_of(next_event(EVENT_MESSAGES), struct rx_desc, event);

	ck_assert_uint_eq(desc->count, 1);
	if (desc->ordered) {
		ck_assert_uint_eq(rx_desc_rndv(desc)->space.iov_len, len);
		ck_assert(memcmp(rx_desc_rndv(desc)->space.iov_base, text, len) == 0);
	} else {
		ck_assert_uint_eq(load16(desc->payload + ENTRY_BODY_OFFSET), len);
		ck_assert(memcmp(desc->payload + ENTRY_ALIGN, text, len) == 0);
	}
	rx_descs_retire(&desc->event);
}

START_TEST(small_messages_share_a_parcel)
{
	for (size_t len = 1; len <= 10; len++)
		ck_assert(accept_text(len, 0));
	ck_assert(task.is_ready);
	send_all();
	ck_assert_uint_eq(sent_count, 1);
	deliver(0);
	ck_assert_uint_eq(traffic.messages_received, 10);
}
END_TEST

START_TEST(unpacked_messages_of_any_small_size_share_a_descriptor_but_no_parcel)
{
	static const size_t lens[] = { 30, 30, 30, 0, 300, 300, 7 };
	const size_t count = sizeof(lens) / sizeof(*lens);

	for (size_t i = 0; i < count; i++)
		ck_assert(accept_text(lens[i], MESSAGE_NO_PACK));
	ck_assert_uint_eq(shared.tx_descs.blocks, 1);
	ck_assert_uint_eq(send_all(), 4);
	ck_assert_uint_eq(sent_count, count);
	for (size_t i = count; i-- > 0;) {
		struct chunk again;

		/* A resend of any of them has the number that it had. */
		ck_assert_uint_eq(sendq_cut(&stream, &sent[i].piece, ROOM_BYTES, &again), 1);
		ck_assert_uint_eq(again.seq, (uint32_t)(FIRST + i));
		deliver(i);
		acknowledge(i);
	}
	for (size_t i = 0; i < count; i++)
		expect_message(lens[i]);
	ck_assert(stream_is_drained(&stream));
}
END_TEST

START_TEST(a_borrowed_message_is_cut_to_fit_and_completes_on_its_last_ack)
{
	ck_assert(accept_text(2500, MESSAGE_COMPLETION));
	send_all();
	ck_assert_uint_eq(sent_count, 3);
	acknowledge(2);
	acknowledge(0);
	ck_assert(STAILQ_EMPTY(&scheduler.events));
	acknowledge(1);
	completion_free(container_of(next_event(EVENT_COMPLETION), struct completion, event));
	deliver(1);
	deliver(2);
	deliver(0);
	expect_message(2500);
}
END_TEST

START_TEST(a_large_message_waits_for_its_grant_and_holds_back_the_next)
{
	uint32_t grants[WIRE_MAX_GRANTS];

	ck_assert(accept_text(sizeof(text), MESSAGE_COMPLETION) && accept_text(5, 0));
	send_all();
	ck_assert_uint_eq(sent_count, 2);
	deliver(0);
	deliver(1);
	ck_assert(STAILQ_EMPTY(&scheduler.events));
	ck_assert(task_control_pending(&task, RECORD_GRANT));
	ck_assert_uint_eq(rndv_list_grants(&stream, grants), 1);

	rndv_on_grant(&stream, grants[0]);
	send_all();
	for (size_t i = 2; i < sent_count; i++)
		deliver(i);
	expect_message(sizeof(text));
	expect_message(5);
}
END_TEST

START_TEST(credit_comes_back_with_both_the_ack_and_the_receivers_word)
{
	for (unsigned int i = 0; i < FLOOR_SENDS; i++)
		ck_assert(accept_text(1, 0));
	ck_assert(!accept_text(1, 0));
	ck_assert_int_eq(stream.tx.shortage, SHORT_OF_RECEIVER);
	ck_assert(task_control_pending(&task, RECORD_REQUEST));

	send_all();
	deliver(0);
	rx_descs_retire(next_event(EVENT_MESSAGES));
	tx_credit_on_limit(&stream.tx, stream.rx.limit, 0);
	ck_assert(!accept_text(1, 0));
	ck_assert_int_eq(stream.tx.shortage, SHORT_OF_MEMORY);
	acknowledge(0);
	ck_assert(accept_text(1, 0));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("stream");
	TCase *tc = tcase_create("stream");

	tcase_add_checked_fixture(tc, setup, teardown);
	tcase_add_test(tc, small_messages_share_a_parcel);
	tcase_add_test(tc, unpacked_messages_of_any_small_size_share_a_descriptor_but_no_parcel);
	tcase_add_test(tc, a_borrowed_message_is_cut_to_fit_and_completes_on_its_last_ack);
	tcase_add_test(tc, a_large_message_waits_for_its_grant_and_holds_back_the_next);
	tcase_add_test(tc, credit_comes_back_with_both_the_ack_and_the_receivers_word);
	suite_add_tcase(suite, tc);
	return suite;
}
