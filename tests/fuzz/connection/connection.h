/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One endpoint in the simulator, with an honest peer and some liars. A liar is no endpoint: its
 * frames are made from the tape, with a look at the victim's state for numbers that will pass.
 */
#ifndef SLUICE_TESTS_FUZZ_CONNECTION_CONNECTION_H
#define SLUICE_TESTS_FUZZ_CONNECTION_CONNECTION_H

#include "core/service/service.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/member.h"

enum {
	VICTIM,
	HONEST,
	FIRST_LIAR, /* no host is there, so what the victim sends it is dropped */
};

#define LIARS	      2
#define REGIONS	      2
#define KEPT	      8 /* of each kind of handle */
#define RECENT_SEQS   16
#define MESSAGE_BYTES 65536
#define KEY_FILES     4
#define FEEDS	      2
#define OVERHEARD     32

enum cast {
	CAST_CLEAR,	/* nobody has a key */
	CAST_MEMBERS,	/* the liars have one too */
	CAST_OUTSIDERS, /* they have none, and so may aim at the honest peer's connection */
};

struct liar {
	struct sim_end source; /* of its next frame */
	unsigned int host;
	uint8_t traits; /* of its handshakes, and so the lane that it acts on */
	sluice_peer_t handle;
	uint64_t tag;	 /* of the connection that the next two count in */
	uint32_t number; /* of its next packet */
	uint32_t seq;	 /* of its next parcel */
	uint64_t announced_bytes[RECENT_SEQS];
	struct chunk parcel; /* the latest, to be sent again in pieces */
	uint8_t body[WIRE_MAX_BODY_BYTES + ENTRY_ALIGN];
};

/* A buffer that the victim has until the event with this as its context. */
struct loaned {
	LIST_ENTRY(loaned) link;
	struct iovec iov[2];
};

struct application {
	LIST_HEAD(, loaned) loans;
	bool holding;
	struct sluice_event held[KEPT];
	void *held_copies[KEPT];
	sluice_reservation_t reservations[KEPT];
	sluice_message_t claims[KEPT];
	sluice_key_t keys[REGIONS];
	void *regions[REGIONS];
	uint64_t call_ids[KEPT]; /* of its latest calls, for the liars to answer */
	unsigned int call_count;
	sluice_call_t request; /* the latest of a liar's */
};

struct stage {
	struct tape *tape;
	struct sim *sim;
	struct sluice_endpoint *ep;
	struct liar *liar; /* the one that acts, and that the application's calls name */
	struct liar liars[LIARS];
	struct application app;

	bool has_services;
	enum cast cast;
	struct member member;
	struct key liar_keys[2];
	bool spoils;				/* handshakes may be damaged once they are sealed */
	struct sim_frame *overheard[OVERHEARD]; /* the first frames of all */
	unsigned int overheard_count;
};

/* One step of the script. */
typedef void step_fn(struct stage *stage);

/* liar.c */

/* The victim's newest peer at the liar's address, or null. */
struct peer *liar_peer(const struct stage *stage);
/* The peer whose connection its frames name, or null. */
struct peer *liar_target(const struct stage *stage);
uint8_t liar_lane(const struct stage *stage);
/* A good HELLO, with nothing taken from the tape. */
void liar_connect(struct stage *stage);
stream_reader_fn liar_read;
step_fn liar_handshake, liar_noise, liar_controls, liar_parcels, liar_fragments, liar_announce,
	liar_bulk, liar_answer, liar_proof, liar_service, liar_change_traits;

/* keys.c */

/* The first is the one that hosts start with. All have the honest peer's key. */
extern const char *const key_files[KEY_FILES];

sim_filter_fn keys_overhear;
/* Seal, sign or give a CRC to the frame at @data, which has room to grow. Returns its length. */
size_t keys_seal(struct stage *stage, uint8_t *data, size_t len);
struct key_proof keys_prove(struct stage *stage, const struct conn *conn);
step_fn keys_open, keys_reload, keys_rekey, keys_spoil, keys_replay;

/* application.c */

sluice_peer_t liar_handle(struct stage *stage);
const char *liar_address(const struct stage *stage);
struct loaned *loan_make(struct stage *stage);
void loan_free(struct loaned *loan);
sim_handler_fn app_on_events;
step_fn app_inject, app_send, app_access, app_receive, app_probe, app_reserve, app_register,
	app_hold, app_adjust, app_connect;
/* Give up all that is held, reserved, claimed, posted or registered. */
step_fn app_let_go;

/* services.c */

step_fn app_call, app_reply, app_copy, app_publish, app_tend_feed, app_redial;
step_fn app_open_feed, app_close_feeds;

#endif
