/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts and gets: where they are aimed, and what their events promise. */
#include "tests/sim/random/model.h"

/* Make @access one that must be refused: past the end, wrapping round, or with a wrong key. */
static void access_spoil(struct message *access, const struct region *region)
{
	struct model *m = region->node->model;
	const uint64_t just_past = region->len - MIN(access->len, region->len + 1) + 1;

	if (one_in(m, 3))
		access->key ^= UINT64_C(1) << below(m, 64);
	else
		access->offset = PICK(m, just_past, just_past,
				      UINT64_MAX - below(m, access->len + 1), UINT64_C(1) << 32);
}

void access_aim(struct message *access)
{
	struct model *m = access->side->node->model;
	struct region *region = region_pick(access->side->other);

	access->notifies = one_in(m, 2);
	if (!message_is_large(access) && sim_chance(m->sim, m->atomic_chance)) {
		atomic_aim(access);
		return;
	}
	if (!region) {
		access->key = below(m, UINT64_MAX);
		return;
	}
	access->key = region->key;
	if (one_in(m, 12)) {
		access_spoil(access, region);
		return;
	}
	access->len = MIN(access->len, region->len);
	access->offset =
		PICK(m, 0, region->len - access->len, below(m, region->len - access->len + 1));
	/* Two sides' puts have no order, so the model could not say what the region holds. */
	if (region->newest_put && region->newest_put->side != access->side)
		access->op = SLUICE_OP_GET;
	/*
	 * Gets need not be reported in order, so only `imm` tells the events of equal ones apart.
	 */
	access->bare &= access->op != SLUICE_OP_GET || !access->notifies;
	if (region->memory && (region->rights & (access->op == SLUICE_OP_PUT ? SLUICE_REMOTE_WRITE
									     : SLUICE_REMOTE_READ)))
		access->region = region;
}

static const uint8_t *put_target(const struct message *put)
{
	const struct region *region = put->region;
	const uint8_t *base = region->memory ? region->memory->pieces->iov_base : region->last;

	return base + put->offset;
}

void access_check_landed(const struct message *put)
{
	region_check_range(put, put_target(put));
}

static void check_moved(const struct message *access)
{
	SIDE_CHECK(access->side, access->region && !access->refused,
		   "%" PRIx64 " went through, against its key", access->imm);
	if (access->op == SLUICE_OP_PUT) {
		access_check_landed(access);
	} else if (access->buffer) {
		uint8_t *got = buffer_gather(access->buffer);

		region_check_range(access, got);
		free(got);
	}
}

/* Whether some of a large @access had moved when its key died. */
static bool was_under_way(const struct message *access)
{
	if (access->len <= access->side->node->limits.max_eager_bytes)
		return false;
	if (access->op == SLUICE_OP_GET)
		return !buffer_is_blank_from(access->buffer, 0);
	return memcmp(put_target(access), access->image, 64) == 0;
}

static void check_refused(const struct message *access)
{
	const struct region *region = access->region;
	uint64_t *sights = access->side->node->model->sights;

	sights[SAW_ACCESS_REFUSED]++;
	if (!region)
		return;
	SIDE_CHECK(
		access->side,
		!region->memory && !access->delivered &&
			(access->op == SLUICE_OP_GET || access->arrived_tick > region->died_tick),
		"%" PRIx64 " was refused for no cause", access->imm);
	sights[SAW_ACCESS_CUT] += was_under_way(access);
}

void access_check_done(struct message *access, int status)
{
	struct node *node = access->side->node;
	const bool large = access->len > node->limits.max_eager_bytes;

	if (access->op == SLUICE_OP_GET && (!access->region || access->never_left))
		SIDE_CHECK(access->side, buffer_is_blank_from(access->buffer, 0),
			   "%" PRIx64 " read what it could not", access->imm);
	if (status == -EACCES)
		check_refused(access);
	if (status != 0)
		return;
	check_moved(access);
	if (access->op == SLUICE_OP_PUT)
		node->model->sights[large ? SAW_LARGE_PUT : SAW_PUT]++;
	else
		node->model->sights[large ? SAW_LARGE_GET : SAW_GET]++;
}

static bool event_describes(const struct sluice_event *event, const struct message *access)
{
	const enum sluice_op op =
		event->type == SLUICE_EVENT_REMOTE_PUT ? SLUICE_OP_PUT : SLUICE_OP_GET;

	return access->op == (event->type == SLUICE_EVENT_REMOTE_ATOMIC ? SLUICE_OP_ATOMIC : op) &&
	       access->notifies && !access->delivered && !message_is_withdrawn(access) &&
	       event->imm == message_sent_imm(access) && event->context == access->region &&
	       event->offset == access->offset && event->len == access->len;
}

static struct message *access_in(struct side *side, const struct sluice_event *event)
{
	struct message *access = NULL;

	if (event->imm != 0)
		access = message_of(side->node, event->imm);
	else if (side->source)
		TAILQ_FOREACH(access, &side->source->sent, next)
			if (event_describes(event, access))
				break;
	SIDE_CHECK(side, access && event_describes(event, access),
		   "had event %u of an access that nobody asked to tell of", event->type);
	return access;
}

void access_check_event(struct side *side, const struct sluice_event *event)
{
	struct message *access = access_in(side, event);

	SIDE_CHECK(side, side->greeted, "was accessed before its first event");
	side_pair(side, access->side);
	message_arrived(access);
	access->delivered = true;
	if (access->op == SLUICE_OP_ATOMIC) {
		atomic_check_moved(access);
		side->node->model->sights[SAW_REMOTE_ATOMIC]++;
		return;
	}
	check_moved(access);
	side->node->model->sights[access->op == SLUICE_OP_PUT ? SAW_REMOTE_PUT : SAW_REMOTE_GET]++;
}
