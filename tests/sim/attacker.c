/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An attacker on every path, who has no key. It keeps some frames of each kind, from all hosts and
 * all their lives, and plays tricks with those and with the frames that pass.
 */
#include <stdlib.h>

#include "proto/handshake.h"
#include "tests/sim/world.h"

#define KEPT_FRAMES 16 /* of each kind */

struct attacker {
	struct sim_attack config;
	struct alarm alarm;
	struct sim_frame *kept[SIM_KINDS][KEPT_FRAMES];
	unsigned int kept_count[SIM_KINDS];
	struct issued {
		uint64_t mac;
		unsigned int to;
	} * cookies;
	size_t cookie_count;
	size_t cookie_capacity;
};

static size_t crc_bytes(const struct sim *s)
{
	return s->config.memory_link ? 0 : WIRE_CRC_BYTES;
}

unsigned int sim_frame_kind(const struct sim_frame *frame)
{
	if (frame->len_bytes < HANDSHAKE_RESET_BYTES || load64(frame->data) != 0)
		return SIM_PACKET;
	return frame->data[WIRE_CID_BYTES];
}

void sim_frame_mend(const struct sim *s, struct sim_frame *frame)
{
	if (crc_bytes(s) != 0 && sim_frame_kind(frame) != SIM_PACKET)
		wire_add_crc(PROTECT_CRC, frame->data, frame->len_bytes - WIRE_CRC_BYTES);
}

bool sim_frame_read(const struct sim *s, const struct sim_frame *frame, struct handshake *hs)
{
	return sim_frame_kind(frame) != SIM_PACKET &&
	       handshake_parse(frame->data, frame->len_bytes - crc_bytes(s), hs);
}

void sim_say_site(struct handshake *hs, struct site site)
{
	hs->data_len = sizeof(site);
	memcpy(hs->data, &site, sizeof(site));
}

struct sim_frame *sim_frame_forge(struct sim *s, unsigned int from, unsigned int to,
				  const struct handshake *hs)
{
	uint8_t data[WIRE_CID_BYTES + sizeof(*hs) + WIRE_CRC_BYTES] = { 0 };
	struct sim_frame *frame =
		sim_frame_new(s, from, to, data, handshake_write(data, hs) + crc_bytes(s));

	sim_frame_mend(s, frame);
	return frame;
}

/* ---- What it remembers ---- */

static void attacker_keep(struct sim *s, struct attacker *a, const struct sim_frame *frame)
{
	const unsigned int kind = sim_frame_kind(frame);
	struct sim_frame **place = &a->kept[kind][a->kept_count[kind]];

	if (a->kept_count[kind] < KEPT_FRAMES) {
		a->kept_count[kind]++;
	} else if (sim_chance(s, 0.2)) {
		/* The first places change seldom, and so have frames of earlier lives. */
		place = &a->kept[kind]
				[KEPT_FRAMES - 1 - sim_random(s, 1 + sim_random(s, KEPT_FRAMES))];
		sim_frame_free(s, *place);
	} else {
		return;
	}
	*place = sim_frame_copy(s, frame);
}

/* Null if it has none of the kind that comes up. */
static const struct sim_frame *attacker_recall(struct sim *s, const struct attacker *a)
{
	const uint64_t kind = sim_chance(s, 0.3) ? SIM_PACKET : sim_random(s, SIM_KINDS);

	return a->kept_count[kind] > 0 ? a->kept[kind][sim_random(s, a->kept_count[kind])] : NULL;
}

static void attacker_note_cookie(struct sim *s, struct attacker *a, const struct sim_frame *frame)
{
	struct handshake hs;

	if (!sim_frame_read(s, frame, &hs) || hs.kind != HANDSHAKE_RETRY)
		return;
	a->cookies =
		sim_grow(a->cookies, &a->cookie_capacity, a->cookie_count, sizeof(*a->cookies));
	a->cookies[a->cookie_count++] = (struct issued){ hs.cookie.mac, frame->to };
}

/*
 * Whether @frame is a HELLO with the cookie of the address that it claims. To carry a whole
 * handshake under another address is what a NAT does, and a key says nothing of addresses.
 */
static bool attacker_translates(struct sim *s, const struct attacker *a,
				const struct sim_frame *frame)
{
	struct handshake hs;

	if (!sim_frame_read(s, frame, &hs) || hs.kind != HANDSHAKE_HELLO)
		return false;
	for (size_t i = 0; i < a->cookie_count; i++)
		if (a->cookies[i].mac == hs.cookie.mac && a->cookies[i].to == frame->from)
			return true;
	return false;
}

/* ---- Its tricks ---- */

static struct sim_frame *frame_alter(struct sim *s, const struct sim_frame *frame)
{
	if (sim_chance(s, 0.2))
		return sim_frame_new(s, frame->from, frame->to, frame->data,
				     sim_random(s, frame->len_bytes));

	struct sim_frame *copy = sim_frame_copy(s, frame);
	const size_t span = sim_chance(s, 0.3) ? HANDSHAKE_RESET_BYTES : frame->len_bytes;
	const uint64_t bit = sim_random(s, 8 * span);

	copy->data[bit / 8] ^= 1U << bit % 8;
	return copy;
}

/* The start of @head and the rest of @tail, mostly joined where a field ends. */
static struct sim_frame *frame_splice(struct sim *s, const struct sim_frame *head,
				      const struct sim_frame *tail)
{
	static const uint8_t joints[] = { 8, 12, 16, 24, 32, 56, 72, 80, 88, 120 };
	const size_t joint = sim_chance(s, 0.8) ? joints[sim_random(s, sizeof(joints))]
						: sim_random(s, head->len_bytes);
	struct sim_frame *frame =
		sim_frame_new(s, head->from, head->to, tail->data, tail->len_bytes);

	memcpy(frame->data, head->data, MIN(joint, MIN(head->len_bytes, tail->len_bytes)));
	return frame;
}

/* An answer to @frame, made of what that shows in the clear. */
static struct sim_frame *frame_answer(struct sim *s, const struct sim_frame *frame)
{
	struct handshake seen = { 0 };
	struct handshake hs = { .kind = HANDSHAKE_RESET, .from_id = load64(frame->data) };

	if (sim_frame_read(s, frame, &seen) && seen.kind == HANDSHAKE_HELLO) {
		hs = seen;
		hs.kind = (uint8_t)(HANDSHAKE_RETRY + sim_random(s, 3));
		hs.to_id = seen.from_id;
		hs.from_id = sim_random(s, UINT64_MAX);
		hs.features = sim_chance(s, 0.5) ? FEATURE_KEYS : 0;
		hs.cause = (uint8_t)sim_random(s, CLOSE_KEY_REMOVED + 1);
		hs.port = sim_chance(s, 0.2) ? 9 : 0;
		hs.cookie.stamp++;
		if (hs.kind == HANDSHAKE_RETRY) {
			hs.stale_stamp = seen.cookie.stamp;
			sim_say_site(&hs, sim_site(s, frame->from));
		}
	} else if (sim_frame_kind(frame) != SIM_PACKET) {
		hs.from_id = seen.from_id;
	}
	hs.version = WIRE_VERSION;
	hs.is_signed = sim_chance(s, 0.3);
	return sim_frame_forge(s, frame->to, frame->from, &hs);
}

static struct sim_frame *trick_make(struct sim *s, const struct attacker *a, enum sim_trick trick,
				    const struct sim_frame *frame)
{
	if (trick == SIM_ALTER)
		return frame_alter(s, frame);
	if (trick == SIM_ANSWER)
		return frame_answer(s, frame);
	if (trick == SIM_SPLICE) {
		const struct sim_frame *other = attacker_recall(s, a);

		return other != NULL ? frame_splice(s, frame, other) : NULL;
	}

	struct sim_frame *copy = sim_frame_copy(s, frame);

	if (trick == SIM_REFLECT) {
		copy->from = frame->to;
		copy->to = frame->from;
	} else if (trick == SIM_DIVERT) {
		copy->to = (unsigned int)sim_random(s, s->host_count);
	} else if (trick == SIM_SPOOF) {
		/* The last of these is the address of no host. */
		copy->from = (unsigned int)sim_random(s, s->host_count + 1);
	}
	return copy;
}

/* Returns whether the trick is one that could take the place of @frame. */
static bool attacker_play(struct sim *s, struct attacker *a, const struct sim_frame *frame,
			  enum sim_trick trick)
{
	const uint64_t delay_ns = s->network.default_link.delay_ns;
	struct sim_frame *made = trick_make(s, a, trick, frame);

	if (made == NULL)
		return false;
	if (trick == SIM_ALTER || trick == SIM_SPLICE)
		sim_frame_mend(s, made);
	if ((made->from != frame->from || trick == SIM_SPLICE) && attacker_translates(s, a, made)) {
		sim_frame_free(s, made);
		return false;
	}
	s->counters.tricks[trick][sim_frame_kind(frame)]++;
	/* It may overtake the real frame, but no frame crosses in no time. */
	sim_release(s, made,
		    delay_ns / 2 + sim_random(s, (trick == SIM_REORDER ? 20 : 2) * delay_ns));
	return trick == SIM_ALTER || trick == SIM_REORDER;
}

/* ---- When it acts ---- */

static void attacker_wakes(struct sim *s, void *arg)
{
	struct attacker *a = arg;
	const struct sim_frame *old = attacker_recall(s, a);

	if (old != NULL)
		attacker_play(s, a, old,
			      sim_chance(s, 0.5) ? SIM_REPLAY : sim_random(s, SIM_TRICKS));
	agenda_set(&s->agenda, &a->alarm, s->now_ns + 1 + sim_random(s, 2 * a->config.period_ns));
}

bool attacker_takes(struct sim *s, struct sim_frame *frame)
{
	struct attacker *a = s->network.attacker;

	attacker_note_cookie(s, a, frame);
	if (a->config.chance == 0)
		return false;
	attacker_keep(s, a, frame);

	/* Handshakes are few, and have the most ways to go wrong. */
	const double chance = a->config.chance * (sim_frame_kind(frame) != SIM_PACKET ? 3 : 1);
	bool takes = false;

	for (int left = 3; left > 0 && sim_chance(s, chance); left--) {
		const struct sim_frame *old = attacker_recall(s, a);

		if (old != NULL && sim_chance(s, 0.3))
			attacker_play(s, a, old, sim_random(s, SIM_TRICKS));
		else if (attacker_play(s, a, frame, sim_random(s, SIM_TRICKS)))
			takes |= a->config.drops && sim_chance(s, 0.5);
	}
	if (takes)
		sim_frame_free(s, frame);
	return takes;
}

void sim_attack(struct sim *s, struct sim_attack attack)
{
	if (s->network.attacker == NULL)
		s->network.attacker = sim_zalloc(sizeof(struct attacker));

	struct attacker *a = s->network.attacker;

	a->config = attack;
	agenda_cancel(&s->agenda, &a->alarm);
	a->alarm = (struct alarm){ .ring = attacker_wakes, .arg = a };
	if (attack.period_ns != 0)
		agenda_set(&s->agenda, &a->alarm, s->now_ns);
}

void sim_replay_all(struct sim *s)
{
	const struct attacker *a = s->network.attacker;

	for (unsigned int kind = 0; kind < SIM_KINDS; kind++)
		for (unsigned int i = 0; i < a->kept_count[kind]; i++)
			sim_release(s, sim_frame_copy(s, a->kept[kind][i]), i * SIM_RTT_NS);
}

void attacker_destroy(struct attacker *attacker)
{
	if (attacker != NULL)
		free(attacker->cookies);
	free(attacker);
}
