/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory, and what each of its bytes may hold. */
#include "tests/sim/random/model.h"

#define BOTH_RIGHTS (SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE)

/* Whether @put was in the region when @witness had its turn. A null witness vouches for none. */
static bool is_behind(const struct message *put, const struct message *witness)
{
	if (!witness)
		return false;
	return put->side == witness->side ? put <= witness
					  : put->arrived_tick < witness->accepted_tick;
}

static size_t common_prefix(const uint8_t *a, const uint8_t *b, size_t len)
{
	size_t same = 0;

	if (memcmp(a, b, len) == 0)
		return len;
	while (same + 64 < len && memcmp(a + same, b + same, 64) == 0)
		same += 64;
	while (a[same] == b[same])
		same++;
	return same;
}

/*
 * How many of the @len bytes of @data, from @offset in @region, one writer accounts for. A byte is
 * from the newest put that is behind @witness, or from any later one, which may be under way.
 */
static size_t explained_run(const struct region *region, const struct message *witness,
			    const uint8_t *data, size_t offset, size_t len)
{
	size_t run = 0;

	for (const struct message *put = region->newest_put; put; put = put->older_put) {
		if (message_is_withdrawn(put) || put->never_left || put->len == 0 ||
		    put->offset + put->len <= offset)
			continue;
		if (put->offset > offset) {
			if (is_behind(put, witness))
				len = MIN(len, put->offset - offset);
			continue;
		}

		const size_t skipped = offset - put->offset;
		const size_t same =
			common_prefix(data, put->image + skipped, MIN(len, put->len - skipped));

		run = MAX(run, same);
		if (is_behind(put, witness))
			return run;
	}

	const size_t untouched = common_prefix(data, region->first + offset, len);

	return MAX(run, untouched);
}

static void region_check(const struct region *region, const struct message *witness,
			 const uint8_t *data, size_t offset, size_t len)
{
	for (size_t at = 0, run; at < len; at += run) {
		run = explained_run(region, witness, data + at, offset + at, len - at);
		NODE_CHECK(region->node, run > 0,
			   "byte %zu of region %td is wrong, in %zu from %zu, as of %" PRIx64,
			   offset + at, region - region->node->model->regions, len, offset,
			   witness ? witness->imm : 0);
	}
}

void region_check_range(const struct message *access, const uint8_t *data)
{
	region_check(access->region, access, data, access->offset, access->len);
}

void move_register(struct node *node)
{
	struct model *m = node->model;

	if (m->access_chance == 0 || m->region_count == MAX_REGIONS)
		return;

	struct region *region = &m->regions[m->region_count];
	/* Its words take one. */
	const bool full = node->region_count + 1 == node->options.max_regions;

	*region = (struct region){ .node = node, .died_tick = NEVER };
	region->len = PICK(m, 1 + below(m, 64), 4 * m->usual_len, 20000, 20000 + below(m, 60000));
	region->rights =
		one_in(m, 4) ? PICK(m, SLUICE_REMOTE_READ, SLUICE_REMOTE_WRITE) : BOTH_RIGHTS;
	region->first = pattern_new(region->len, m->region_count);
	region->memory = buffer_new(m, region->first, region->len, 1);
	EXPECT(node,
	       sluice_register(node->ep, region->memory->pieces->iov_base, region->len,
			       region->rights, region, &region->key),
	       full ? -ENOBUFS : 0);
	if (full) {
		buffer_free(region->memory);
		free(region->first);
		m->sights[SAW_REGIONS_FULL]++;
		return;
	}
	for (const struct region *old = m->regions; old < region; old++)
		NODE_CHECK(node, old->key != region->key, "gave out a key twice");
	m->region_count++;
	node->region_count++;
}

static struct region *region_draw(struct node *node, bool live)
{
	struct model *m = node->model;
	struct region *drawn = NULL;
	unsigned int seen = 0;

	for (struct region *region = m->regions; region < m->regions + m->region_count; region++)
		if (region->node == node && (region->memory || !live) && one_in(m, ++seen))
			drawn = region;
	return drawn;
}

struct region *region_pick(struct node *node)
{
	if (node->region_count == 0 && node->ep)
		move_register(node);
	return region_draw(node, node->region_count > 0 && !one_in(node->model, 16));
}

static void region_end(struct region *region)
{
	struct node *node = region->node;
	const struct message *landed = region->newest_put;

	if (node->ep) {
		EXPECT(node, sluice_deregister(node->ep, region->key), 0);
		EXPECT(node, sluice_deregister(node->ep, region->key), -EBADF);
	}
	while (landed && landed->arrived_tick == NEVER)
		landed = landed->older_put;
	region->last = buffer_gather(region->memory);
	region_check(region, landed, region->last, 0, region->len);
	buffer_retire(node->model, region->memory);
	region->memory = NULL;
	region->died_tick = tick(node->model);
	node->region_count--;
}

void move_deregister(struct node *node)
{
	if (node->region_count > 0)
		region_end(region_draw(node, true));
}

void node_end_regions(struct node *node)
{
	while (node->region_count > 0)
		move_deregister(node);
}

void regions_free(struct model *m)
{
	for (struct region *region = m->regions; region < m->regions + m->region_count; region++) {
		for (struct message *put = region->newest_put; put; put = put->older_put)
			free(put->image);
		free(region->first);
		free(region->last);
	}
}
