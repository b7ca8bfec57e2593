/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An ordered flow of messages each way: what is queued, what has arrived, and the credit for both.
 * Messages come in and chunks go out; chunks come in and events go out. A stream never sees a
 * packet number. It numbers parcels, each of which is some small messages or one large one.
 */
#ifndef SLUICE_PROTO_STREAM_STREAM_H
#define SLUICE_PROTO_STREAM_STREAM_H

#include "proto/stream/desc.h"
#include "proto/stream/rx_credit.h"
#include "proto/stream/tx_credit.h"

/* Laid out as struct sluice_traffic, which says what each counts. */
struct traffic {
	uint64_t messages_sent;
	uint64_t messages_received;
	uint64_t bytes_sent;
	uint64_t bytes_received;
	uint64_t frames_sent;
	uint64_t frames_received;
	uint64_t data_frames_sent;
	uint64_t bare_acks_sent;
	uint64_t retransmits;
	uint64_t probes_sent;
	uint64_t refusals;
	uint64_t blocked_ns[SHORTAGE_KINDS];
};

/* ---- The layer above, which gives a meaning to all but plain messages ---- */

/* What became of a tagged message. */
enum intake {
	INTAKE_DONE,
	INTAKE_KEEPS_PRICE, /* which the matcher frees later */
	INTAKE_MALFORMED,
};

struct stream_matcher {
	enum intake (*on_message)(struct stream *stream, const struct msg_hdr *hdr,
				  struct credit price);
	void (*on_end)(struct stream *stream);
};

/* A put or a get keeps this much of its price, until the target frees it. */
#define REPLY_CREDIT ((struct credit){ 1, 0 })

enum reply_content {
	REPLY_DATA,
	REPLY_DONE,
	REPLY_REFUSED,
};

struct stream_target {
	/* Carry out a put or a get, and call rndv_reply(). A large put has landed already. */
	void (*on_request)(struct stream *stream, const struct msg_hdr *hdr);
	/* Where the data of a large put goes. Once that is null, it stays so, and is refused. */
	uint8_t *(*locate_put)(struct stream *stream, struct msg_hdr *hdr);
	/* What the next chunk of a reply is to say. */
	enum reply_content (*reply_content)(struct tx_desc *reply);
	void (*on_reply_done)(struct tx_desc *reply, bool acknowledged);
};

/* ---- What the streams of one endpoint share ---- */

/* process_vm_readv() from the peer of @stream. */
typedef ssize_t stream_reader_fn(struct stream *stream, const struct iovec *to, size_t to_count,
				 const struct iovec *from, size_t from_count);

struct stream_config {
	uint32_t stream_count;
	uint32_t datagram_bytes; /* the largest on any link */
	struct credit pool;
	struct credit receive_cap;
	struct credit backlog;
	uint64_t max_message_bytes;
	uint64_t bulk_bytes;
	uint32_t max_unmatched;
	uint32_t unmatched_bytes;
	uint32_t eager_bytes;
};

#define SERIAL_BITS 24

struct streams {
	struct scheduler *scheduler;
	struct stream_matcher *matcher;
	struct stream_target *target;
	uint32_t serial;  /* tells the successive uses of a block apart */
	uint16_t signals; /* that some stream may have to give; the matcher sets them */
	struct slab tx_descs;
	struct slab rx_descs;
	struct slab completions;
	struct credit_pool tx_pool;
	struct credit_pool rx_pool;
	struct stream_config config;

	struct slab exts;
	struct slab rndv_sends;
	struct table ungranted;		 /* of those */
	struct unexp_budget rndv_budget; /* for those */
	struct slab reasms;
	struct slab bulk; /* the space of large plain messages */
	/* Room for one largest message, which the owner provides once the slab is refused. */
	struct {
		void *base;
		bool in_use;
		bool has_pages; /* the owner clears this */
	} reserve;
	struct share_line bulk_waiters;
	struct shares shares;
	stream_reader_fn *read_peer; /* the owner's, for connections with FEATURE_ONE_COPY */
};

/* Bounds on all the streams together. */
struct stream_bounds {
	size_t in_sends; /* the credit that can be out at once */
	size_t in_bytes;
	size_t out_sends; /* and what we can have accepted, backlogs included */
	size_t out_bytes;
};

struct stream_bounds stream_bounds(const struct stream_config *config);

/* What must be pledged for a stream to exist: its floors, and its state for large messages. */
size_t stream_pledge_bytes(void);

/* Ask for the address space of the worst that credit allows. */
void streams_init(struct streams *shared, const struct stream_config *config,
		  struct scheduler *scheduler, struct arena *arena);

/* ---- One stream ---- */

/* Accepted, and not yet acknowledged. */
struct sendq {
	struct tx_desc *tail; /* the last descriptor, while small messages may join it */
	uint16_t tail_bytes;  /* the longest that its body may get; zero if it must move first */
	uint8_t tail_key;     /* the opcode and flags of those that may */
	uint8_t rndv_passes;  /* packets of new parcels that have left while `granted` waited */
	uint32_t next_seq;
	struct tx_desc **tail_link;   /* what points to such a tail, unless that is the first */
	struct tx_desc *unsent;	      /* the first that has not left whole, or been announced */
	struct tx_desc_queue descs;   /* in order */
	struct tx_desc_queue granted; /* those with data to send apart, the short ones first */
	struct tx_desc *last_short;   /* or null if none is */
};

/* Arrived, and not yet deliverable. */
struct recvq {
	uint32_t next_seq;
	struct list early;   /* from next_seq up, by number: beyond a hole, or still in fragments */
	struct list blocked; /* below it, from the first large message that is not whole */
};

/* Waiting, in order, for credit that they did not have when they were sent. */
struct backlog {
	struct tx_desc_queue waiting;
	uint32_t count;
	uint32_t forced_count; /* of those, the ones with MESSAGE_FORCED */
	struct credit used;
};

/* Long tagged messages and short ones are granted apart, so that neither waits for the other. */
#define RNDV_CLASSES	  2
#define RNDV_CLASS_GRANTS 16 /* and as many of the ordered */

/* What only large messages, tags and remote memory need. It is made on first use. */
struct stream_ext {
	struct stream *stream;

	/* Ours. */
	struct tx_desc_queue announced; /* waiting for a grant, but for the tagged */
	struct tx_desc_queue settling;	/* out of the order, all sent, and awaiting acks */
	struct list rndv_sends;
	uint32_t reply_count;
	uint32_t shared_packets; /* in flight, as its account last counted them */
	uint64_t lease; /* own_mark while the peer may read our large messages in place, or zero */

	/* The peer's. */
	struct list granted;
	struct list waiting;	/* of the ordered */
	struct list bulk_link;	/* while only the lack of space stops the first of those */
	uint32_t ordered_count; /* among the granted */
	uint64_t ordered_bytes;
	uint64_t bulk_bytes;
	struct rndv_class {
		struct list waiting;
		uint32_t granted_count;
	} classes[RNDV_CLASSES];
	uint32_t any_peer_count; /* receives from any peer that wait for its data */
	uint32_t withheld_sends; /* of its credit, for guessing keys */
	uint32_t idle_looks; /* in a row, that found it alive and sending nothing that we granted */
	uint64_t look_ns;    /* the latest, on the polled clock */

	/* The matcher's. */
	struct list posted;
	struct list unexp_rts;
	uint64_t whole_count; /* messages with their data that have had to wait for a receive */
	/* The message whose segments are arriving, if any is. It is for one of these two. */
	struct assembly {
		struct posted_recv *posted;
		struct unexp_msg *waiting;
		uint64_t got_bytes;
		uint64_t left_bytes;
	} assembly;
};

/* What each message uses lies together, from the end of `rx` to the start of `tx`. */
struct stream {
	struct rx_credit rx;
	struct recvq recvq;
	uint64_t handle; /* the application's name for it; zero once that is void */
	void *user;
	uint64_t peer_mark; /* the immediate value of the peer's segments, and of its services' */
	struct streams *shared;
	struct task *task;
	struct traffic *traffic;
	struct stream_ext *ext;
	struct sendq sendq;
	struct tx_credit tx;

	struct backlog backlog;
	uint64_t max_message_bytes; /* the peer's */
	uint64_t own_mark;	    /* what peer_mark is to the peer */
	uint64_t unacked;	    /* at its end, of the messages that had no completion */
	uint32_t reservation_count;
	uint8_t features; /* of its connection, once that is open */
	bool cut_short;	  /* at its end, something that we had accepted was not acknowledged */
	int16_t fault;	  /* why it must end at its next review, as a negative errno; or zero */
};

/* stream.c */

static inline uint32_t stream_account_index(const struct stream *stream)
{
	return stream->rx.loan.account;
}

static inline struct account *stream_account(const struct stream *stream)
{
	return &stream->shared->shares.accounts[stream_account_index(stream)];
}

void stream_init(struct stream *stream, struct streams *shared, struct task *task,
		 const struct capacity *network, struct traffic *traffic, uint32_t first_number);

/* Move to the account of @identity, before it opens. Zero gives it one of its own. */
void stream_set_identity(struct stream *stream, uint64_t identity);

/* The peer has said where its numbers start, what credit we have, and what it accepts. */
void stream_open(struct stream *stream, uint32_t first_number, struct credit granted,
		 uint64_t max_message_bytes);

struct stream_ext *stream_ext(struct stream *stream);

/* Those of the streams' signals that hold for this one. */
uint16_t stream_signals(const struct stream *stream);

/* Hold its account to the @count packets that it now has in flight. It has an ext. */
void stream_count_packets(struct stream *stream, uint32_t count);

/* Whether the application has sent anything that is not yet acknowledged. */
bool stream_has_sends(const struct stream *stream);

/* Whether it owes the peer nothing: none of those, and no reply. */
bool stream_is_drained(const struct stream *stream);

/* Fail all that is outstanding. A peer closes @in_good_order only once it has every reply. */
void stream_end(struct stream *stream, bool in_good_order);

/* Nothing refers to it any more. */
void stream_destroy(struct stream *stream);

/* sendq.c */

struct credit message_price(const struct message *message);

void tx_desc_init(struct tx_desc *desc, enum tx_desc_kind kind, size_t payload_bytes);

/* Whether @message is to be announced, and its data sent apart. */
bool sendq_announces(const struct stream *stream, const struct message *message);

/* The length of the entry of an eager @message, and the entry itself. */
uint32_t message_entry_bytes(const struct message *message);
void message_put_entry(const struct message *message, uint8_t *to);

/* Take in @message, which the promise covers. Returns the descriptor that holds it. */
struct tx_desc *sendq_accept(struct stream *stream, const struct message *message);

/* Its first step: copy @message into the last descriptor, if it may share that. */
bool sendq_join(struct stream *stream, const struct message *message);

/* The same with all that follows it in sendq_accept(); and the step for a copy that cannot join. */
bool sendq_accept_packed(struct stream *stream, const struct message *message);
struct tx_desc *sendq_start(struct stream *stream, const struct message *message);

/* The first step for a plain message, whose @len bytes the caller then writes at *@data. */
bool sendq_join_unwritten(struct stream *stream, uint32_t len, uint64_t imm, uint8_t **data);

/* Set aside room for @len bytes, which the promise covers, at TX_DESC_DATA_OFFSET. */
struct tx_desc *sendq_reserve(struct stream *stream, uint32_t len);
void sendq_abandon(struct tx_desc *reservation);

/*
 * Queue @reservation, whose data is that of @message. False if a copy is better: the promise then
 * covers one, and the caller sends it and frees @reservation.
 */
bool sendq_commit(struct tx_desc *reservation, const struct message *message);
void tx_desc_free(struct stream *stream, struct tx_desc *desc);

/* How much data that is sent apart may leave. */
enum rndv_share {
	RNDV_NONE,
	RNDV_FAIR, /* short messages, and what keeps a long one from starving */
	RNDV_ALL,
};

/* What has not left yet and should go next. False if there is nothing within @share. */
bool sendq_next(const struct stream *stream, enum rndv_share share, struct piece *piece);

/* The same, if that is all of one parcel and no granted data competes with it; or else null. */
struct tx_desc *sendq_next_parcel(const struct stream *stream);

/*
 * Describe the first @chunk of @piece, to fit in @room_bytes, and cut @piece down to what that
 * covers. Returns how many chunks of that size may leave in a row, each by sendq_read().
 */
uint32_t sendq_cut(const struct stream *stream, struct piece *piece, uint32_t room_bytes,
		   struct chunk *chunk);

/*
 * Where @len_bytes from the start of @piece lie, if they are in one place and belong to a large
 * message, which nobody changes until it is complete. Otherwise null.
 */
const uint8_t *sendq_locate(const struct piece *piece, uint64_t len_bytes);

/* Copy the data of @chunk to @to, and make it the next in that row. */
void sendq_read(const struct stream *stream, const struct piece *piece, struct chunk *chunk,
		uint8_t *to);

/* Whether the application waits for the ack of @count such pieces. */
bool sendq_is_awaited(const struct piece *piece, uint32_t count);

/* They have left, for the first time; or the one parcel of @desc has, whole. */
void sendq_on_sent(struct stream *stream, const struct piece *piece, uint32_t count);
void sendq_on_parcel_sent(struct stream *stream, struct tx_desc *desc);

/* Count what an ack covers, and then complete and free all that is done. */
void tx_desc_on_delivered(struct tx_desc *desc, uint32_t len_bytes);
void sendq_retire(struct stream *stream);

/* Before the stream ends: what left from @offset was never acknowledged. */
void tx_desc_on_abandoned(struct tx_desc *desc, uint64_t offset);

/* Whether all that an ack could do is to free one descriptor, for which nobody waits. */
bool sendq_ack_can_wait(const struct stream *stream);

/* Data waits for its acks in three lines, of which any can be stuck while the others move. */
enum sendq_line {
	LINE_ORDERED,
	LINE_GRANTED, /* the long messages among them */
	LINE_SETTLING,
	SENDQ_LINES,
};

/* A number that changes whenever the head of @line gets further. Zero if it awaits no such ack. */
uint32_t sendq_mark(const struct stream *stream, enum sendq_line line);

/* The application has had @completion. */
void completion_free(struct completion *completion);

/* backlog.c */

bool backlog_has_room(const struct stream *stream, struct credit cost);

/* False if the backlog is full, or there is no memory for it. */
bool backlog_add(struct stream *stream, const struct message *message);

/* False if no send with a completion has @context. */
bool backlog_cancel(struct stream *stream, void *context);

/* Take out, with no completion, the service's message that has @context. False if none does. */
bool backlog_withdraw(struct stream *stream, void *context);

/* Move to the send queue all that credit now covers. */
void backlog_admit(struct stream *stream);

/*
 * If the backlog holds one message, and it is buffered, let its segments leave before they are
 * copied. The caller may then transmit, and must reclaim them before it does anything else.
 */
bool backlog_lend(struct stream *stream);

/* True if that was the whole message, which then has no completion. */
bool backlog_reclaim(struct stream *stream);

/* recvq.c */

/* For a handle to a block. Never zero. */
uint32_t streams_next_serial(struct streams *shared);

/* Whether the parcel numbered @seq would be delivered at once. */
bool recvq_expects(const struct recvq *recvq, uint32_t seq);

/* Take in a PARCEL, a FRAGMENT or an ANNOUNCE. Only a plain parcel that it expects has `more`. */
enum verdict recvq_on_chunk(struct stream *stream, const struct chunk *chunk);

/* The poll that gave out some of the messages of @desc is over. */
void rx_desc_expire(struct rx_desc *desc);

/*
 * The poll that gave out the last messages of @event is over. Those of the same stream that follow
 * it go too. Returns the first event after them.
 */
struct event *rx_descs_retire(struct event *event);

/* Both return 0 or a negative errno. */
int rx_desc_hold(struct rx_desc *desc, uint32_t index);
int rx_desc_release(struct rx_desc *desc, uint32_t index);

/* reference.c */

/* Its connection has FEATURE_ONE_COPY. */
void reference_allow(struct stream *stream);

/* A packet that stood for @len_bytes was lost. If it was a reference, send no more of those. */
void reference_on_loss(struct stream *stream, uint64_t len_bytes);

/* rndv_send.c */

/* Queue a DESC_REPLY, which has its number, its length and its gather list. */
void rndv_reply(struct stream *stream, struct tx_desc *desc);

void rndv_on_grant(struct stream *stream, uint32_t seq);

/* The last of the granted @desc has left, or the rest is not wanted. */
void rndv_on_all_sent(struct stream *stream, struct tx_desc *desc);

/* The large message of a service's that has @context and has yet to complete, or null. */
struct tx_desc *rndv_find(struct stream *stream, const void *context);

/* Whether its last byte has left, and some of it may have to leave again. */
bool rndv_is_committed(const struct tx_desc *desc);

/* From now on its data is the MESSAGE_COPY at @copy, or is all zeros if that is null. */
void rndv_replace_data(struct tx_desc *desc, void *copy);

/* Which bytes of its reply the get @desc has had. */
struct ranges *rndv_get_received(struct tx_desc *desc);

/* rndv_recv.c */

/* Grant space to those that wait for it, as far as there is any. */
void rndv_serve_bulk(struct streams *shared);

/* It may have become the hog of that space only because another has given back. Look again. */
void rndv_claim_bulk(struct stream *stream);

/* Whether others wait while it has bulk space, or a receive from any peer, for data yet to come. */
bool rndv_keeps_others_waiting(const struct stream *stream);

/* Fetch the tagged message numbered recv->seq. */
void rndv_recv_start(struct stream *stream, struct rndv_recv *recv);

/* Take in a BULK chunk of a message or a put. */
enum verdict rndv_on_chunk(struct stream *stream, const struct chunk *chunk);

/* List what is granted and has not begun to arrive. Returns the count. */
uint8_t rndv_list_grants(const struct stream *stream, uint32_t grants[WIRE_MAX_GRANTS]);

/* Take in a BULK chunk of something of @len_bytes, of which we have @received. */
enum verdict reasm_take(struct ranges *received, uint64_t len_bytes, struct sink sink,
			const struct chunk *chunk);

#endif
