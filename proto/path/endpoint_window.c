/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/endpoint_window.h"

/* Two thirds of what a link of 100 Gb/s holds within a rack. */
#define FIRST_BYTES (88 * KIB)
#define MOST_BYTES  (64 * MIB)
/* It always allows 56 Gb/s, since loss on many paths may also be chance. */
#define LEAST_BYTES_PER_NS 7

/* A round adds a step, or takes away one part in so many for each congested path but one. */
#define STEP_BYTES 2560
#define FALL_PARTS 32

/* The ration of lazy packets is one part in so many of the window. */
#define LAZY_PARTS 4

void endpoint_window_init(struct endpoint_window *window)
{
	*window = (struct endpoint_window){ .bytes = FIRST_BYTES };
}

void endpoint_window_on_ack(struct endpoint_window *window, uint64_t min_rtt_ns, uint64_t now_ns)
{
	window->filled |= window->in_flight_bytes >= window->bytes;
	if (now_ns < window->round_end_ns)
		return;
	if (window->congested_count > 1)
		window->bytes -= window->bytes / FALL_PARTS * (window->congested_count - 1);
	else if (window->filled)
		window->bytes += STEP_BYTES;
	window->bytes =
		min_u64(max_u64(window->bytes, min_rtt_ns * LEAST_BYTES_PER_NS), MOST_BYTES);
	window->round_end_ns = now_ns + min_rtt_ns;
	window->filled = false;
	window->congested_count = 0;
}

bool endpoint_window_takes_lazy(const struct endpoint_window *window, uint64_t now_ns)
{
	return now_ns >= window->lazy_end_ns || window->lazy_bytes < window->bytes / LAZY_PARTS;
}

void endpoint_window_on_lazy(struct endpoint_window *window, uint32_t bytes, uint64_t rtt_ns,
			     uint64_t now_ns)
{
	if (now_ns >= window->lazy_end_ns) {
		window->lazy_end_ns = now_ns + rtt_ns;
		window->lazy_bytes = 0;
	}
	window->lazy_bytes += bytes;
}

void endpoint_window_on_congestion(struct endpoint_window *window, const void *path)
{
	for (uint32_t i = 0; i < window->congested_count; i++) {
		if (window->congested[i] == path)
			return;
	}
	if (window->congested_count < ENDPOINT_WINDOW_FALLS)
		window->congested[window->congested_count++] = path;
}
