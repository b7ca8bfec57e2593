/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocks are read and not mapped, so that one that shrinks gives an error and not SIGBUS. */
#include "apps/stat/sample.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/cli/cli.h"
#include "apps/cli/host.h"

static bool process_is_stopped(pid_t pid)
{
	const struct host_text status = host_read("/proc/%d/stat", pid);
	const char *name_end = strrchr(status.text, ')');

	return name_end && strncasecmp(name_end, ") t", 3) == 0;
}

static const char *sample_read_slots(struct sample *sample, const struct block *block)
{
	const size_t slot_bytes = block->head->endpoint.slot_bytes;
	const size_t bytes = block->slot_count * slot_bytes;

	sample->slots = aligned_alloc(alignof(struct peer_counters), bytes + slot_bytes);
	if (!sample->slots)
		return strerror(ENOMEM);
	if (pread(block->fd, sample->slots, bytes, (off_t)block->slots_offset) != (ssize_t)bytes)
		return "its counters are cut short";
	sample->slot_count = block->slot_count;
	return NULL;
}

/* A false offset can only name other bytes of the block, which are then shown as any text is. */
static const char *sample_read_identities(struct sample *sample, const struct block *block)
{
	const uint64_t at = block->head->endpoint.identities_at;
	const size_t bytes = block->slot_count * sizeof(*sample->identities);

	if (sample->place.kind != BLOCK_ENDPOINT || at == 0)
		return NULL;
	sample->identities = malloc(bytes + 1);
	if (!sample->identities)
		return strerror(ENOMEM);
	return pread(block->fd, sample->identities, bytes, (off_t)at) == (ssize_t)bytes
		       ? NULL
		       : "its counters are cut short";
}

static void sample_take(struct sample *sample, const struct survey *earlier)
{
	struct block block;

	sample->at_ns = cli_now_ns();
	sample->fault = block_open(&block, &sample->place, O_RDONLY);
	if (sample->fault)
		return;
	sample->fault = sample_read_slots(sample, &block);
	if (!sample->fault)
		sample->fault = sample_read_identities(sample, &block);
	sample->head = block.head;
	block.head = NULL;
	block_close(&block);

	const struct sample *before = survey_match(earlier, sample);

	sample->stopped = process_is_stopped(sample->place.pid);
	sample->polls = sample->place.kind == BLOCK_ENDPOINT ? sample->head->endpoint.stats.polls
							     : sample->head->hub.polls;
	sample->polled_ns =
		before && before->polls == sample->polls ? before->polled_ns : sample->at_ns;
}

struct survey survey_take(pid_t pid, const struct survey *before)
{
	const struct block_list list = block_find(pid);
	struct survey survey = { .samples = calloc(list.count + 1, sizeof(*survey.samples)) };

	for (size_t i = 0; survey.samples && i < list.count; i++) {
		struct sample *sample = &survey.samples[survey.count];

		*sample = (struct sample){ .place = list.places[i] };
		sample_take(sample, before);
		/* One that has just been closed is not at fault. */
		survey.count += sample->head || block_stands(&sample->place);
	}
	free(list.places);
	return survey;
}

void survey_free(struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++) {
		free(survey->samples[i].head);
		free(survey->samples[i].slots);
		free(survey->samples[i].identities);
	}
	free(survey->samples);
}

const struct sample *survey_match(const struct survey *survey, const struct sample *sample)
{
	for (size_t i = 0; i < survey->count; i++) {
		const struct sample *other = &survey->samples[i];

		if (other->place.inode == sample->place.inode &&
		    other->place.kind == sample->place.kind && !other->fault)
			return other;
	}
	return NULL;
}
