/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One way through the network to a peer, and all that is true of that way alone: connection IDs,
 * packet numbers, protection, what is in flight, the round trip, the congestion window and the MTU.
 * A path knows packets and times. Of a packet's data it keeps only an opaque pointer and a range.
 *
 * A packet is lost once a later one has been acknowledged and a short wait for reordering has
 * passed. Silence alone only ever draws a probe, whose ack shows the holes. So a stalled peer, or a
 * stall of our own, causes no resend.
 */
#ifndef SLUICE_PROTO_PATH_PATH_H
#define SLUICE_PROTO_PATH_PATH_H

#include <sys/queue.h>

#include "proto/base/slab.h"
#include "proto/capacity.h"
#include "proto/path/acks.h"
#include "proto/path/congestion.h"
#include "proto/path/endpoint_window.h"
#include "proto/path/pmtud.h"
#include "proto/path/reordering.h"
#include "proto/seal/cipher.h"

/* Past this many packets in flight on all paths, one that has some sends no more bulk data. */
#define SHARED_SENT_PACKETS 65536

/* With so many busy paths, each has too few packets for the usual delay to spare any acks. */
#define LAZY_PATHS 16

#define RTT_MAX_NS	      (4 * S_NS) /* a longer sample counts as this */
#define RTT_MAX_PROBE_WAIT_NS (250 * MS_NS)
/* The least round trip is that of the present period of this length, and the one before. */
#define RTT_MIN_PERIOD_NS (5 * S_NS)

#define PATH_LINK_STALLS 8

struct tx_desc;

/* What paths know of the link that they run on. */
struct path_link {
	uint32_t datagram_bytes; /* the device's largest */
	uint32_t jitter_ns;
	uint32_t rx_slots;
	uint32_t wall_offset_ns; /* as of the latest handshake */
	bool memory_link;
	uint8_t protection;		   /* of handshakes, and of paths that have no cipher */
	struct wire_address other_address; /* of the link that can stand in for it, if any */
	/* The latest times at which packets were held up on their way out of this host. */
	uint32_t last_stall;
	struct tx_stall {
		uint64_t from_ns; /* of the times at which those packets were stamped */
		uint64_t until_ns;
		uint64_t wait_ns; /* the longest */
	} stalls[PATH_LINK_STALLS];
};

/* Packets in a row, each with an equal share of some bytes. It is split if an ack parts them. */
struct sent_packet {
	STAILQ_ENTRY(sent_packet) link;
	struct tx_desc *desc;
	uint64_t offset;
	uint64_t sent_ns;
	uint64_t number; /* of the first */
	uint32_t len_bytes;
	uint32_t count;
	bool is_lazy;
};

/* The last `count` packets sealed, which carry some bytes of a descriptor. */
struct departure {
	struct tx_desc *desc;
	uint64_t offset;
	uint32_t len_bytes;
	uint32_t count;
	bool is_lazy; /* they have let the peer take its time with their ack */
};

STAILQ_HEAD(sent_queue, sent_packet);

/* Where all the paths of an endpoint keep those, and the window that they share. */
struct sent_pool {
	struct slab slab;
	size_t packet_count; /* the blocks that there would be if each were split */
	uint32_t busy_count; /* paths that have some in flight */
	struct endpoint_window window;
};

struct rtt {
	uint32_t smoothed_ns;
	uint32_t variation_ns;
	uint32_t min_ns; /* with nothing taken off for the peer's delay */
	uint32_t period_min_ns;
	uint64_t period_end_ns; /* zero before the first sample */
};

/* What each packet uses lies together, from the end of `congestion` to the start of `acks`. */
struct path {
	struct path_link *link;
	struct cipher *cipher;
	uint64_t suspect_below; /* what is still unacknowledged below this at loss_ns is lost */
	uint64_t excused_below; /* a loss before this packet says nothing of the present way */
	/* The first and the latest packet that have said all of the control records. */
	uint64_t controls_first;
	uint64_t controls_last;
	uint64_t controls_ns;
	uint32_t ecn_delivered; /* delivered_packets, when a silence last ended without ECN */
	uint32_t congested_count;
	uint32_t shared_bytes;	      /* of those in flight, what the endpoint's window counts */
	uint16_t peer_datagram_bytes; /* the largest that it takes */
	struct congestion congestion;

	uint64_t cid_in; /* zero until the handshake is done */
	uint64_t cid_out;
	struct sent_pool *pool;
	uint64_t next_number;
	uint64_t largest_acked;
	struct capacity capacity;
	struct sent_queue sent; /* by number */
	struct sent_queue lost; /* one packet each, to be sent again */
	uint32_t in_flight_packets;
	uint32_t delivered_packets; /* that carried chunks */
	uint16_t route_bytes;	    /* the largest datagram, by the driver's word */
	uint8_t protection;
	uint8_t probe_count; /* since the last progress */
	bool probe_due;
	bool ecn_off : 1; /* the path seems to drop ECN-capable packets */
	bool controls_in_flight : 1;
	bool peer_without_ecn; /* its latest packet was not ECN-capable */
	bool is_lazy;	       /* the latest packet that needs an ack was */
	uint64_t loss_ns;
	struct rtt rtt;
	struct reordering reordering;
	struct pmtud pmtud;
	struct acks acks;
};

/* What the handshake settled. */
struct path_params {
	uint64_t cid_in;
	uint64_t cid_out;
	uint64_t handshake_ns; /* its round trip, which may hold retries and pauses */
	struct cipher *cipher; /* or null, if its packets are not sealed */
	/* The peer's. */
	uint32_t first_number;
	uint32_t jitter_ns;
	uint16_t datagram_bytes;
	uint16_t rx_slots;
};

/* What an ack or a timer has changed, for the path's owner to act on. */
enum path_news {
	PATH_DELIVERED = 1 << 0,
	PATH_LOST = 1 << 1,
	PATH_CWND_CUT = 1 << 2,
	PATH_CONTROLS_DELIVERED = 1 << 3,
	PATH_CONTROLS_LOST = 1 << 4,
	PATH_TIMER = 1 << 5, /* a probe may be due, or either deadline earlier */
};

void path_init(struct path *path, struct sent_pool *pool, uint32_t first_number);

/* Choose its link, before the handshake is done. */
void path_bind(struct path *path, struct path_link *link);
void path_establish(struct path *path, const struct path_params *params);

/* What is in flight went a way that is dead. It is no sign of congestion, nor lost before then. */
void path_excuse_losses(struct path *path, uint64_t until_ns);

/* It now leads through another part of the network, by @link. Forget what it had learnt. */
void path_move(struct path *path, struct path_link *link, uint64_t round_trip_ns);

/* Pass on the largest datagram that the driver's route allows now. */
void path_set_route(struct path *path, uint16_t datagram_bytes);

/* Forget all that is in flight or lost, and tell @abandoned where each piece started. */
void path_end(struct path *path, void (*abandoned)(struct tx_desc *desc, uint64_t offset));

/* ---- Sending ---- */

/* Whether the window and the pace let a chunk leave. */
bool path_may_send(const struct path *path, uint64_t now_ns);

/* Whether the next packets should be ECN-capable. @has_chunks if any data waits to leave. */
bool path_uses_ecn(const struct path *path, bool has_chunks);

/* Whether the endpoint's window is full; and whether it holds for @path. */
bool sent_pool_is_full(const struct sent_pool *pool);
bool path_shares_window(const struct path *path);

/* No credit pays for the records of bulk data, so that alone can run out of them. */
bool path_takes_bulk(const struct path *path);

/* If a chunk may leave: how many in a row, of @len_bytes each. */
uint32_t path_admit(const struct path *path, uint32_t len_bytes, uint64_t now_ns);

/* Whether a delayed ack could stall it, after @count more packets of @len_bytes in all. */
bool path_needs_acks(const struct path *path, uint32_t count, uint32_t len_bytes);

/* Whether so many paths are busy that acks should be few; and whether @path can do with few. */
bool sent_pool_is_busy(const struct sent_pool *pool);
bool path_may_be_lazy(const struct path *path, uint32_t len_bytes, uint64_t now_ns);

/* Protect the packet that has path->next_number, and use that up. Returns the datagram's length. */
size_t path_seal(struct path *path, uint8_t *data, size_t len);

/* Leave the numbers of one burst unused. To the peer they are lost packets. */
void path_skip_burst(struct path *path);

void path_on_sent(struct path *path, const struct departure *departure, uint64_t now_ns);

/* The last packet has a PING, which serves as any probe that was due, and maybe @new_controls. */
void path_on_ping_sent(struct path *path, bool new_controls, uint64_t now_ns);

/* The next one is the MTU probe that is due. Returns the length to pad it to. */
uint32_t path_start_mtu_probe(struct path *path, uint64_t now_ns);

/* The first @len_bytes of the first lost packet have been sent again. */
void path_on_resent(struct path *path, uint32_t len_bytes);

/* ---- Receiving ---- */

/*
 * Check a datagram that has room for a header, and decrypt it where it lies if it is sealed.
 * Returns its packet's length, or zero.
 */
size_t path_open(const struct path *path, uint8_t *data, size_t len);

/* Whether @header acknowledges only what was sent; and if so, whether it says anything new. */
bool path_ack_is_valid(const struct path *path, const struct packet_header *header);
bool path_ack_is_new(const struct path *path, const struct packet_header *header);

/* Whether an ack could cover only our own bare acks; and all that such an ack then does. */
bool path_awaits_no_ack(const struct path *path);
void path_on_idle_ack(struct path *path, const struct packet_header *header);

/*
 * Read the valid acks of @packet, which has been in this host for @waited_ns, and call @delivered
 * for what they cover. Gives enum path_news.
 */
unsigned int path_on_ack(struct path *path, const struct packet *packet, uint32_t waited_ns,
			 uint64_t now_ns,
			 void (*delivered)(struct tx_desc *desc, uint32_t len_bytes));

/* ---- Time ---- */

/* Act on the timers that are due. Gives enum path_news. */
unsigned int path_expire(struct path *path, uint64_t now_ns);

/* That is due at the earlier of these: for a loss or a probe of the MTU, or for a silence. */
uint64_t path_deadline_ns(const struct path *path);
uint64_t path_silence_ns(const struct path *path);

/* How long the ack of its latest packet may take; and when we next ask for one, if it is owed. */
uint64_t path_probe_wait_ns(const struct path *path);
uint64_t path_probe_ns(const struct path *path);

/* Start from a time that any sample replaces. */
void rtt_init(struct rtt *rtt, uint64_t handshake_ns);

/* An ack came after @elapsed_ns, of which the peer was allowed to keep it for @ack_delay_ns. */
void rtt_sample(struct rtt *rtt, uint64_t elapsed_ns, uint64_t ack_delay_ns, uint64_t now_ns);

/* How long an ack that is not lazy may take before we ask for one. */
uint64_t rtt_probe_wait_ns(const struct rtt *rtt);

/* How long a packet that a later one has overtaken may still turn up. */
uint64_t rtt_reorder_wait_ns(const struct rtt *rtt);

#endif
