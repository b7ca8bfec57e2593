/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/pairs.h"

#include <math.h>
#include <stdlib.h>

/* Distances are of two kinds if they differ this much, the odd ones at each end aside. */
#define FAR_FACTOR 2.0
#define ODD_SHARE  0.05

enum field {
	FIELD_SLUICE,
	FIELD_RAW,
	FIELD_RATIO,
	FIELD_DISTANCE,
};

/* The pairs whose two distances both lie in [low, high), and room to sort a field of them. */
struct selection {
	const struct pairs *pairs;
	double low;
	double high;
	double *values;
	size_t count;
};

bool pairs_add(struct pairs *pairs, struct pair pair)
{
	if (pairs->count == pairs->room) {
		const size_t room = 2 * pairs->room + 64;
		struct pair *items = reallocarray(pairs->items, room, sizeof(*items));

		if (!items)
			return false;
		pairs->items = items;
		pairs->room = room;
	}
	pairs->items[pairs->count++] = pair;
	return true;
}

void pairs_free(struct pairs *pairs)
{
	free(pairs->items);
	*pairs = (struct pairs){ 0 };
}

static int by_value(const void *a, const void *b)
{
	const double x = *(const double *)a;
	const double y = *(const double *)b;

	return (x > y) - (x < y);
}

static void selection_sort(struct selection *sel, enum field field)
{
	sel->count = 0;
	for (size_t i = 0; i < sel->pairs->count; i++) {
		const struct pair *p = &sel->pairs->items[i];
		const double fields[] = { p->sluice, p->raw, p->sluice / p->raw,
					  p->distance_after };

		if (fmin(p->distance_before, p->distance_after) >= sel->low &&
		    fmax(p->distance_before, p->distance_after) < sel->high)
			sel->values[sel->count++] = fields[field];
	}
	qsort(sel->values, sel->count, sizeof(*sel->values), by_value);
}

static double selection_quantile(const struct selection *sel, double share)
{
	if (sel->count == 0)
		return 0;

	const double place = share * (double)(sel->count - 1);
	const double below = sel->values[(size_t)floor(place)];
	const double above = sel->values[(size_t)ceil(place)];

	return below + (above - below) * (place - floor(place));
}

static struct spread spread_between(struct selection sel, double low, double high)
{
	struct spread spread;

	sel.low = low;
	sel.high = high;
	selection_sort(&sel, FIELD_SLUICE);
	spread.sluice = selection_quantile(&sel, 0.5);
	selection_sort(&sel, FIELD_RAW);
	spread.raw = selection_quantile(&sel, 0.5);
	selection_sort(&sel, FIELD_RATIO);
	spread.ratio = selection_quantile(&sel, 0.5);
	spread.ratio_p25 = selection_quantile(&sel, 0.25);
	spread.ratio_p75 = selection_quantile(&sel, 0.75);
	spread.count = sel.count;
	return spread;
}

bool pairs_compare(const struct pairs *pairs, struct comparison *result)
{
	const double known = nextafter(0, 1);
	struct selection sel = { .pairs = pairs, .low = known, .high = INFINITY };

	sel.values = calloc(pairs->count + 1, sizeof(*sel.values));
	if (!sel.values)
		return false;
	selection_sort(&sel, FIELD_DISTANCE);

	const double nearest = selection_quantile(&sel, ODD_SHARE);
	const double farthest = selection_quantile(&sel, 1 - ODD_SHARE);
	const double border = sqrt(nearest * farthest);
	const struct spread near = spread_between(sel, known, border);
	const struct spread far = spread_between(sel, border, INFINITY);

	*result = (struct comparison){ .all = spread_between(sel, 0, INFINITY) };
	if (farthest >= FAR_FACTOR * nearest && near.count && far.count) {
		result->near = near;
		result->far = far;
	}
	free(sel.values);
	return true;
}
