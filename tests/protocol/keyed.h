/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps that scenarios with keys share. */
#ifndef SLUICE_TESTS_PROTOCOL_KEYED_H
#define SLUICE_TESTS_PROTOCOL_KEYED_H

#include "core/endpoint.h"
#include "tests/protocol/scenario.h"

#define OLD_KEY	  SIM_KEY("all", "a")
#define NEW_KEY	  SIM_KEY("all", "b")
#define NEXT_KEY  SIM_KEY("all", "c")
#define OTHER_KEY SIM_KEY("other", "d")
#define NAT_KEY	  "all " SIM_8_TIMES(SIM_8_TIMES("a")) " nat\n"

#define BRIEF_NS (50 * SIM_MS) /* a timeout */

extern const struct sim_config keyed_world;

/* SIM_A and SIM_B with these key files, not connected. Further hosts have OLD_KEY. */
struct sim *keyed_hosts(uint64_t seed, const char *a_keys, const char *b_keys);
/* Both with OLD_KEY, connected and quiet. */
struct sim *keyed_pair(void);
void set_keys(struct sim *s, unsigned int host, const char *text);

/* Start a connect that gives up after BRIEF_NS. @identity may be null. */
void dial(struct sim *s, unsigned int from, unsigned int to, const char *identity);
struct conn *conn_of(struct sim *s, unsigned int host, unsigned int other);

/* Messages pass both ways between SIM_A and SIM_B, once they have connected. */
void expect_working(struct sim *s);
/* The same, and each has only ever had that connection. */
void expect_undisturbed(struct sim *s);
void expect_identity(struct sim *s, unsigned int host, unsigned int other, const char *name);
/* expect_end(), with a sentence that has these @words. */
void expect_explained(struct sim *s, unsigned int host, unsigned int other, int status,
		      const char *words);

#define KIND_BIT(kind) (1U << (kind))
#define ALL_KINDS      (KIND_BIT(SIM_KINDS) - 1)

/* Copies of all frames, in order. */
struct recording {
	struct sim_frame *frames[1024];
	size_t count;
	unsigned int dropped_kinds;
	bool drops_sealed_hellos;
};

/* Take the world's filter. */
void record(struct sim *s, struct recording *recording);
/* The latest frame of @kind from @from. A HELLO must be a sealed one. Null if there is none. */
struct sim_frame *recorded(const struct recording *recording, unsigned int from, unsigned int kind);
/* SIM_A has dialled SIM_B, whose WELCOMEs go only to @recording. The first is there. */
struct sim *hosts_with_welcome_lost(struct recording *recording);
size_t count_signed_resets(struct sim *s, const struct recording *recording);

/* Have @to take in @frame, which is then gone. */
void deliver_now(struct sim *s, struct sim_frame *frame);
/* The same for a copy, with these addresses. */
void deliver_as(struct sim *s, const struct sim_frame *frame, unsigned int from, unsigned int to);
void deliver_forged(struct sim *s, unsigned int from, unsigned int to, struct handshake hs);

#endif
