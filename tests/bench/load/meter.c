/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/bench/load/meter.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static size_t step_of(const struct meter *meter, uint64_t time_ns)
{
	return (MIN(time_ns, meter->end_ns) - meter->start_ns) / METER_STEP_NS;
}

void meter_start(struct meter *meter)
{
	char line[64], *rest;

	setlinebuf(stdout);
	puts("ready");
	if (!fgets(line, sizeof(line), stdin))
		errx(1, "no times came on stdin");
	meter->start_ns = meter->gap_start_ns = strtoull(line, &rest, 10);
	meter->end_ns = strtoull(rest, NULL, 10);
	if (meter->end_ns <= meter->start_ns || step_of(meter, meter->end_ns) >= METER_STEPS)
		errx(EXIT_USAGE, "the run is empty, or too long");

	const struct timespec start = { meter->start_ns / SECOND_NS, meter->start_ns % SECOND_NS };

	while (cli_now_ns() < meter->start_ns)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &start, NULL);
}

uint64_t meter_patience_ns(const struct meter *meter)
{
	const uint64_t now_ns = cli_now_ns();

	if (now_ns >= meter->end_ns)
		return 0;
	return METER_STEP_NS - (now_ns - meter->start_ns) % METER_STEP_NS;
}

void meter_add(struct meter *meter, size_t bytes)
{
	const uint64_t now_ns = cli_now_ns();

	if (now_ns >= meter->end_ns)
		return;
	meter->bytes[step_of(meter, now_ns)] += bytes;
	meter->longest_gap_ns = MAX(meter->longest_gap_ns, now_ns - meter->gap_start_ns);
	meter->gap_start_ns = now_ns;
}

void meter_resume(struct meter *meter, uint64_t time_ns)
{
	meter->gap_start_ns = MIN(time_ns, meter->end_ns);
}

bool meter_wants_sample(const struct meter *meter)
{
	return meter->sampled < step_of(meter, cli_now_ns());
}

void meter_sample(struct meter *meter, struct sample sample)
{
	while (meter_wants_sample(meter))
		meter->samples[meter->sampled++] = sample;
}

bool meter_print(const struct meter *meter)
{
	const uint64_t gap_ns = MAX(meter->longest_gap_ns, meter->end_ns - meter->gap_start_ns);
	json_t *rates = json_array(), *windows = json_array(), *trips = json_array();
	struct sample last = { 0 };

	for (size_t i = 0; i < step_of(meter, meter->end_ns); i++)
		json_array_append_new(rates,
				      json_real((double)meter->bytes[i] * 8e3 / METER_STEP_NS));
	for (size_t i = 0; i < meter->sampled; i++) {
		last = meter->samples[i];
		json_array_append_new(windows, json_integer(last.window_bytes));
		json_array_append_new(trips, json_integer(last.rtt_ns / MICROSECOND_NS));
	}
	return cli_print_json(json_pack("{so sf so so sf ss}", "mbit_per_s", rates, "gap_ms",
					(double)gap_ns / MILLISECOND_NS, "window_bytes", windows,
					"rtt_us", trips, "resent",
					(double)last.resent / (double)MAX(last.frames, 1), "error",
					meter->error ? meter->error : ""));
}
