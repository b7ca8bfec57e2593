/* SPDX-License-Identifier: BSD-3-Clause */
/* CUBIC, after RFC 9438, with Reno's slow start. */
#include <math.h>

#include "tests/sim/tcp_control.h"
#include "tests/sim/world.h"

#define CUBIC_C	    0.4
#define CUBIC_BETA  0.7
#define CUBIC_ALPHA (3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA))

struct cubic {
	struct tcp_control control; /* first, so that each converts to the other */
	double threshold;	    /* of slow start */
	double prior_window;	    /* before the latest cut */
	double plateau;		    /* W_max */
	double reno_window;	    /* W_est */
	double plateau_s;	    /* K */
	uint64_t epoch_ns;	    /* when congestion avoidance began; zero until it does */
};

static void start_epoch(struct cubic *cubic, uint64_t now_ns)
{
	const double window = cubic->control.window;

	cubic->epoch_ns = now_ns;
	cubic->reno_window = window;
	cubic->plateau = MAX(cubic->plateau, window);
	cubic->plateau_s = cbrt((cubic->plateau - window) / CUBIC_C);
}

static double curve_at(const struct cubic *cubic, uint64_t at_ns)
{
	const double t = (double)(at_ns - cubic->epoch_ns) / (double)SIM_S - cubic->plateau_s;

	return CUBIC_C * t * t * t + cubic->plateau;
}

static void on_ack(struct tcp_control *control, struct sim *s, const struct tcp_ack *ack)
{
	struct cubic *cubic = (struct cubic *)control;
	const double window = control->window;

	if (ack->recovering)
		return;
	if (window < cubic->threshold) {
		control->window = MIN(window + ack->delivered, cubic->threshold);
		return;
	}
	if (cubic->epoch_ns == 0)
		start_epoch(cubic, s->now_ns);

	const double alpha = cubic->reno_window < cubic->prior_window ? CUBIC_ALPHA : 1;
	const double target = MIN(curve_at(cubic, s->now_ns + ack->smoothed_rtt_ns), 1.5 * window);

	cubic->reno_window += alpha * ack->delivered / window;
	if (curve_at(cubic, s->now_ns) < cubic->reno_window)
		control->window = MAX(window, cubic->reno_window);
	else
		control->window += MAX(target - window, 0) * ack->delivered / window;
}

static void on_loss(struct tcp_control *control)
{
	struct cubic *cubic = (struct cubic *)control;
	const double window = control->window;

	/* Fast convergence: a flow that is losing ground gives up more. */
	cubic->plateau = window < cubic->plateau ? window * (1 + CUBIC_BETA) / 2 : window;
	cubic->prior_window = window;
	cubic->threshold = MAX(window * CUBIC_BETA, 2);
	cubic->epoch_ns = 0;
	control->window = cubic->threshold;
}

static void on_timeout(struct tcp_control *control, bool repeated)
{
	if (!repeated)
		on_loss(control);
	((struct cubic *)control)->plateau = 0;
	control->window = 1;
}

struct tcp_control *cubic_create(void)
{
	struct cubic *cubic = sim_alloc(sizeof(*cubic));

	*cubic = (struct cubic){
		.control = { .window = TCP_FIRST_WINDOW,
			     .on_ack = on_ack,
			     .on_loss = on_loss,
			     .on_timeout = on_timeout },
		.threshold = INFINITY,
	};
	return &cubic->control;
}
