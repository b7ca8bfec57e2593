/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The victim's application. It keeps to sluice.h, and frees each buffer at the first moment that
 * it may, so that ASan sees any later use.
 */
#include <stdlib.h>

#include "tests/fuzz/connection/connection.h"

#define PLAIN_FLAGS (SLUICE_MORE | SLUICE_QUEUE | SLUICE_NO_PACK)
#define EAGER_FLAGS (SLUICE_EAGER | SLUICE_QUEUE | SLUICE_COMPLETION)

#define CHOSEN_KEY 1

static const uint8_t zeros[WIRE_EAGER_BYTES];

sluice_peer_t liar_handle(struct stage *stage)
{
	const struct peer *peer = liar_peer(stage);

	if (peer != NULL && peer->conn.stream.handle != 0)
		stage->liar->handle = peer->conn.stream.handle;
	return stage->liar->handle;
}

const char *liar_address(const struct stage *stage)
{
	return stage->liar->host == FIRST_LIAR ? "10.0.0.3:7000" : "10.0.0.4:7000";
}

struct loaned *loan_make(struct stage *stage)
{
	struct loaned *loan = fuzz_alloc(sizeof(*loan));
	const size_t len = tape_size(stage->tape);

	loan->iov[0] = (struct iovec){ fuzz_alloc(len / 3), len / 3 };
	loan->iov[1] = (struct iovec){ fuzz_alloc(len - len / 3), len - len / 3 };
	LIST_INSERT_HEAD(&stage->app.loans, loan, link);
	return loan;
}

void loan_free(struct loaned *loan)
{
	LIST_REMOVE(loan, link);
	free(loan->iov[0].iov_base);
	free(loan->iov[1].iov_base);
	free(loan);
}

static void held_release(struct stage *stage, unsigned int i)
{
	struct application *app = &stage->app;

	if (app->held_copies[i] == NULL)
		return;
	FUZZ_CHECK(memcmp(app->held[i].data, app->held_copies[i], app->held[i].len) == 0);
	FUZZ_CHECK(sluice_release(stage->ep, app->held[i].message) == 0);
	free(app->held_copies[i]);
	app->held_copies[i] = NULL;
}

static void on_message(struct stage *stage, const struct sluice_event *event)
{
	struct application *app = &stage->app;

	FUZZ_CHECK(event->len <= MESSAGE_BYTES && (uintptr_t)event->data % ENTRY_ALIGN == 0);
	for (unsigned int i = 0; app->holding && i < KEPT; i++) {
		if (app->held_copies[i] != NULL)
			continue;
		FUZZ_CHECK(sluice_hold(stage->ep, event->message) == 0);
		app->held[i] = *event;
		app->held_copies[i] = fuzz_copy(event->data, event->len);
		return;
	}
}

static void on_event(struct stage *stage, const struct sluice_event *event)
{
	struct loaned *loan = event->context;

	if (event->data != NULL)
		fuzz_touch(event->data, event->len);
	switch (event->type) {
	case SLUICE_EVENT_CALL:
		FUZZ_CHECK(call_is_valid(event->call));
		stage->app.request = event->call;
		on_message(stage, event);
		break;
	case SLUICE_EVENT_MESSAGE:
	case SLUICE_EVENT_FEED_ITEM:
		on_message(stage, event);
		break;
	case SLUICE_EVENT_REPLY:
		loan_free(loan);
		break;
	case SLUICE_EVENT_FEED_JOINED:
		FUZZ_CHECK(event->feed < FEEDS);
		break;
	case SLUICE_EVENT_SENT:
	case SLUICE_EVENT_RECEIVED:
	case SLUICE_EVENT_PUT_DONE:
	case SLUICE_EVENT_GET_DONE:
	case SLUICE_EVENT_ATOMIC_DONE:
		FUZZ_CHECK(event->len <= loan->iov[0].iov_len + loan->iov[1].iov_len);
		loan_free(loan);
		break;
	case SLUICE_EVENT_REMOTE_ATOMIC:
		FUZZ_CHECK((event->len == 4 || event->len == 8) && event->offset % event->len == 0);
		__attribute__((fallthrough));
	case SLUICE_EVENT_REMOTE_PUT:
	case SLUICE_EVENT_REMOTE_GET:
		/* A region's context is its length. */
		FUZZ_CHECK(event->offset <= (uintptr_t)event->context &&
			   event->len <= (uintptr_t)event->context - event->offset);
		break;
	default:
		break;
	}
}

void app_on_events(struct sim *s, unsigned int host, const struct sluice_event *events,
		   size_t count, void *arg)
{
	const sluice_peer_t honest = sim_peer(s, VICTIM, HONEST)->handle;

	for (size_t i = 0; i < count; i++) {
		if (events[i].peer == honest)
			sim_record(s, host, &events[i], 1, NULL);
		else
			on_event(arg, &events[i]);
	}
}

void app_inject(struct stage *stage)
{
	const sluice_peer_t peer = liar_handle(stage);
	const uint8_t choice = tape_u8(stage->tape);
	const size_t len = min_u64(tape_size(stage->tape), sizeof(zeros));

	for (unsigned int left = 1 + (choice >> 4) * 4; left > 0; left--)
		sluice_inject(stage->ep, peer, zeros, len, choice & 4, choice & PLAIN_FLAGS);
}

void app_send(struct stage *stage)
{
	const sluice_peer_t peer = liar_handle(stage);
	const uint8_t choice = tape_u8(stage->tape);
	const uint32_t eager =
		choice & SLUICE_COMPLETION ? EAGER_FLAGS : EAGER_FLAGS | SLUICE_BUFFERED;
	const uint32_t flags =
		(choice & (PLAIN_FLAGS | SLUICE_COMPLETION)) | (choice >= 0xd0 ? eager : 0);
	const uint64_t imm = choice & 0x20;
	struct loaned *loan = loan_make(stage);
	const int err =
		choice & 0x10
			? sluice_send_tagged(stage->ep, peer, loan->iov, 2, 1, imm, loan, flags)
			: sluice_send(stage->ep, peer, loan->iov, 2, imm, loan, flags);

	if (err != 0 || !(flags & SLUICE_COMPLETION))
		loan_free(loan);
}

void app_access(struct stage *stage)
{
	const sluice_peer_t peer = liar_handle(stage);
	const uint8_t choice = tape_u8(stage->tape);
	const uint32_t flags = choice & (SLUICE_MORE | SLUICE_QUEUE | SLUICE_NOTIFY);
	struct loaned *loan = loan_make(stage);
	const struct sluice_atomic atomic = { .op = loan->iov[1].iov_len % 16,
					      .width = choice & 4 ? 4 : 8 };
	const int err =
		choice >= 0xc0
			? sluice_atomic(stage->ep, peer, &atomic, 1, 0, choice & 8, loan,
					flags | (choice & 0x10 ? SLUICE_FETCH : 0))
			: (choice & 4 ? sluice_get : sluice_put)(stage->ep, peer, loan->iov, 2, 1,
								 0, choice & 8, loan, flags);

	if (err != 0)
		loan_free(loan);
}

/* The tag is in the lowest two bits of @choice, and the bits to ignore in the next two. */
static sluice_peer_t source_of(struct stage *stage, uint8_t choice)
{
	return choice & 0x10 ? liar_handle(stage) : SLUICE_ANY_PEER;
}

void app_receive(struct stage *stage)
{
	const uint8_t choice = tape_u8(stage->tape);
	struct loaned *loan = loan_make(stage);

	if (sluice_recv(stage->ep, source_of(stage, choice), loan->iov, 2, choice & 3,
			choice >> 2 & 3, loan, 0) != 0)
		loan_free(loan);
}

static void claim_receive(struct stage *stage, sluice_message_t *claim)
{
	struct loaned *loan = loan_make(stage);

	if (sluice_recv_claimed(stage->ep, *claim, loan->iov, 2, loan) == 0)
		*claim = 0;
	else
		loan_free(loan);
}

void app_probe(struct stage *stage)
{
	const uint8_t choice = tape_u8(stage->tape);
	sluice_message_t *claim = &stage->app.claims[choice >> 6];
	struct sluice_match match;

	if (*claim != 0)
		claim_receive(stage, claim);
	else if (sluice_probe(stage->ep, source_of(stage, choice), choice & 3, choice >> 2 & 3,
			      &match, choice & 0x20 ? 0 : SLUICE_CLAIM) == 0)
		*claim = match.claim;
}

void app_reserve(struct stage *stage)
{
	const uint8_t choice = tape_u8(stage->tape);
	const size_t len = tape_size(stage->tape);
	sluice_reservation_t *reservation = &stage->app.reservations[choice >> 6];
	void *data;

	if (*reservation == 0) {
		if (sluice_reserve(stage->ep, liar_handle(stage), len, &data, reservation) == 0)
			memset(data, 1, len);
		return;
	}
	if (sluice_commit(stage->ep, *reservation, len, choice & 2,
			  choice & (SLUICE_MORE | SLUICE_NO_PACK)) == -EMSGSIZE)
		FUZZ_CHECK(sluice_abandon(stage->ep, *reservation) == 0);
	*reservation = 0;
}

/* The key stays, for the liars to try. */
static void region_end(struct stage *stage, unsigned int i)
{
	if (stage->app.regions[i] != NULL)
		FUZZ_CHECK(sluice_deregister(stage->ep, stage->app.keys[i]) == 0);
	free(stage->app.regions[i]);
	stage->app.regions[i] = NULL;
}

void app_register(struct stage *stage)
{
	struct application *app = &stage->app;
	const unsigned int i = tape_below(stage->tape, REGIONS);

	if (app->regions[i] != NULL) {
		region_end(stage, i);
		return;
	}

	const uint32_t rights = 3 - tape_below(stage->tape, 3);
	const uintptr_t len = MESSAGE_BYTES - tape_size(stage->tape);

	app->regions[i] = fuzz_alloc(len);
	/* The second has the same key in each of its lives. */
	app->keys[i] = CHOSEN_KEY;
	FUZZ_CHECK((i == 0 ? sluice_register(stage->ep, app->regions[i], len, rights, (void *)len,
					     &app->keys[i])
			   : sluice_register_as(stage->ep, app->regions[i], len, rights,
						(void *)len, CHOSEN_KEY)) == 0);
}

void app_hold(struct stage *stage)
{
	const unsigned int choice = tape_below(stage->tape, 2 * KEPT);

	if (choice < KEPT)
		stage->app.holding = !stage->app.holding;
	else
		held_release(stage, choice - KEPT);
}

void app_adjust(struct stage *stage)
{
	const sluice_peer_t peer = liar_handle(stage);
	const unsigned int choice = tape_below(stage->tape, 7);
	const uint32_t sends = tape_u8(stage->tape);
	const struct sluice_cost cost = { sends, sends * 1024 };
	struct sluice_peer_stats stats = { 0 };
	struct sluice_credits credits;

	if (choice < 2)
		sluice_peer_set_caps(stage->ep, peer, choice ? &cost : NULL, choice ? NULL : &cost);
	else if (choice == 2)
		sluice_notify_credits(stage->ep, peer, cost);
	else if (choice == 3)
		sluice_cancel(stage->ep, sends & 1 ? peer : SLUICE_ANY_PEER,
			      LIST_FIRST(&stage->app.loans));
	else if (choice == 4)
		sluice_peer_set_timeout(stage->ep, peer,
					sends > 0 ? sends * MS_NS : SLUICE_FOREVER);
	else if (choice == 5)
		sluice_flush(stage->ep);
	else if (sluice_credits(stage->ep, peer, &credits) == 0)
		FUZZ_CHECK(sluice_peer_stats(stage->ep, peer, &stats) == 0);
}

void app_connect(struct stage *stage)
{
	static const char *const members[] = { "10.0.0.1:7000", "10.0.0.1:7001" };
	const uint8_t byte = tape_u8(stage->tape);
	const unsigned int choice = byte % 3;

	if (byte >= 0xf0)
		FUZZ_CHECK(sluice_set_group(stage->ep, members, choice) == 0);
	else if (choice == 0)
		sluice_connect(stage->ep, liar_address(stage), NULL, &stage->liar->handle);
	else
		sluice_disconnect(stage->ep, liar_handle(stage), 1, choice == 1 ? 0 : SLUICE_ABORT);
}

void app_let_go(struct stage *stage)
{
	struct application *app = &stage->app;
	struct loaned *loan;

	app->holding = false;
	for (unsigned int i = 0; i < REGIONS; i++)
		region_end(stage, i);
	for (unsigned int i = 0; i < KEPT; i++) {
		held_release(stage, i);
		if (app->reservations[i] != 0)
			FUZZ_CHECK(sluice_abandon(stage->ep, app->reservations[i]) == 0);
		app->reservations[i] = 0;
		if (app->claims[i] != 0)
			claim_receive(stage, &app->claims[i]);
	}
	LIST_FOREACH(loan, &app->loans, link)
		sluice_cancel(stage->ep, SLUICE_ANY_PEER, loan);
}
