/* SPDX-License-Identifier: BSD-3-Clause */
/* The packets of a connection, as docs/wire.md lays them out, and their one encoder and parser. */
#ifndef SLUICE_PROTO_WIRE_H
#define SLUICE_PROTO_WIRE_H

#include <sys/uio.h>

#include "proto/credit.h"

#define WIRE_VERSION 1

/* The feature bits that this engine offers. A connection uses those that both sides do. */
#define FEATURE_CLOSING	  (UINT64_C(1) << 0) /* both sides say CLOSE_DRAINED; and CLOSE_STALLED */
#define FEATURE_DEMAND	  (UINT64_C(1) << 1) /* RECORD_DEMAND, and the ceiling */
#define FEATURE_LANES	  (UINT64_C(1) << 5) /* a handshake's traits; and core/service/ is there */
#define FEATURE_ATOMICS	  (UINT64_C(1) << 6) /* a put may be an atomic */
#define FEATURE_SEGMENTS  (UINT64_C(1) << 7) /* a tagged message with the mark is a segment */
#define FEATURE_LAZY_ACKS (UINT64_C(1) << 8) /* RECORD_LAZY */
#define WIRE_FEATURES                                                                              \
	(FEATURE_CLOSING | FEATURE_DEMAND | FEATURE_LANES | FEATURE_ATOMICS | FEATURE_SEGMENTS |   \
	 FEATURE_LAZY_ACKS)

/* And those that depend on the link. Both sides have keys, or else neither has. */
#define FEATURE_KEYS	 (UINT64_C(1) << 2) /* the sealed handshake, QUERY and RECORD_PROOF */
#define FEATURE_PRIVATE	 (UINT64_C(1) << 3) /* only one user can reach the link: seal no packet */
#define FEATURE_ROUTES	 (UINT64_C(1) << 4) /* route probes, and a second address */
#define FEATURE_ONE_COPY (UINT64_C(1) << 9) /* RECORD_REFERENCE */

#define WIRE_CID_BYTES	  8
#define WIRE_HEADER_BYTES 28
#define WIRE_CRC_BYTES	  4
#define WIRE_MAC_BYTES	  16 /* a cipher's tag, or a signature; no trailer is longer */
/* What every path and every peer must carry, the checksum included. */
#define WIRE_MIN_DATAGRAM_BYTES 548

/* The low bits of a side's identifier reach it unchanged in each packet's connection ID. */
#define WIRE_INDEX_BITS 20

#define WIRE_ACK_DELAY_SHIFT   8 /* its unit is 256 ns */
#define WIRE_ACK_DELAY_UNKNOWN UINT16_MAX
#define WIRE_MAX_ACK_DELAY_NS  (25 * US_NS)
#define WIRE_LAZY_ACK_DELAY_NS MS_NS
#define WIRE_MAX_JITTER_NS     (10 * MS_NS)
#define WIRE_MAX_ACK_RANGES    16
#define WIRE_MAX_GRANTS	       48

/* The header's ack run shares its field with two signals about tagged messages. */
#define WIRE_MAX_ACK_RUN      0x3fff
#define SIGNAL_NO_EAGER	      0x4000 /* the eager space is spent: announce even small ones */
#define SIGNAL_UNMATCHED_FULL 0x8000 /* so many wait for receives that they keep their credit */

/* The longest plain message; and the longest tagged message, put or get. */
#define WIRE_MAX_PLAIN_BYTES	GIB
#define WIRE_MAX_TRANSFER_BYTES (UINT64_C(1) << 46)

/* Messages up to this size are sent unasked; larger ones are announced, at a fixed price. */
#define WIRE_EAGER_BYTES	 8192
#define WIRE_ANNOUNCE_COST_BYTES 1024
#define WIRE_ANNOUNCE_COST	 ((struct credit){ 1, WIRE_ANNOUNCE_COST_BYTES })

enum record {
	/* Control records take the types below RECORD_FIRST_CHUNK. */
	RECORD_PAD = 0x00,
	RECORD_PING = 0x01,
	RECORD_ACK = 0x02,
	RECORD_REQUEST = 0x03,
	RECORD_RETURN = 0x04,
	RECORD_RECALL = 0x05,
	RECORD_GRANT = 0x06,
	RECORD_CLOSE = 0x07,
	RECORD_CROWD = 0x08,
	RECORD_DEMAND = 0x09,
	RECORD_CEILING = 0x0a,
	RECORD_PROOF = 0x0b,
	RECORD_CHALLENGE = 0x0c,
	RECORD_RESPONSE = 0x0d,
	/* A chunk carries message data. It is the last record, and runs to the packet's end. */
	RECORD_FIRST_CHUNK = 0x10,
	RECORD_PARCEL = 0x10,
	RECORD_FRAGMENT = 0x11,
	RECORD_ANNOUNCE = 0x12,
	RECORD_BULK = 0x13,
	RECORD_RESULT = 0x20,
	RECORD_REFERENCE = 0x21, /* in place of bulk data: where it lies in the sender's memory */
	/* Marks, which are added to a chunk's type. */
	RECORD_LAZY = 0x20,	/* only on a parcel: its ack may take WIRE_LAZY_ACK_DELAY_NS */
	RECORD_SQUEEZED = 0x40, /* congestion has left the sender a small window */
	RECORD_URGENT = 0x80,	/* the sender is waiting for the ack */
};

/* A set of control records. */
typedef uint16_t record_set_t;

#define RECORD_BIT(type) ((record_set_t)(1u << (type)))

static_assert(RECORD_FIRST_CHUNK <= 8 * sizeof(record_set_t), "every control record has a bit");

/* Record sizes, with the type and without the data. */
#define RECORD_ACK_BYTES       6
#define RECORD_ACK_RANGE_BYTES 4
#define RECORD_PARCEL_BYTES    6
#define RECORD_FRAGMENT_BYTES  10
#define RECORD_ANNOUNCE_BYTES  21
#define RECORD_BULK_BYTES      13
#define RECORD_RESULT_BYTES    6
#define RECORD_REFERENCE_BYTES 17

/* What a parcel asks of its receiver. It is added, shifted, to the first four types of chunk. */
enum opcode {
	OP_PLAIN,
	OP_TAGGED,
	OP_PUT,
	OP_GET,
};

/* Why a connection ends, in a CLOSE record or a REFUSE. */
enum close_cause {
	CLOSE_DRAINED, /* not final: the sender has nothing more, and still receives */
	CLOSE_DONE,
	CLOSE_ABORTED,
	CLOSE_VIOLATION,
	CLOSE_REFUSED,
	CLOSE_FULL,
	CLOSE_VERSION,
	CLOSE_STALLED,
	CLOSE_KEY_NEEDED,
	CLOSE_NO_KEYS,
	CLOSE_KEY_UNKNOWN,
	CLOSE_NOT_DIALLED,
	CLOSE_KEY_REMOVED,
	CLOSE_WITHHOLDING,
	CLOSE_DISPLACED,
};

/* What guards a packet on its way. Each is the length of its trailer. */
enum protection {
	PROTECT_NONE = 0,
	PROTECT_CRC = WIRE_CRC_BYTES,
	PROTECT_SEAL = WIRE_MAC_BYTES,
};

/* What became of a packet. Only the first three are acknowledged. */
enum verdict {
	VERDICT_TAKEN,
	VERDICT_DUPLICATE,
	VERDICT_PROBE,	   /* a route probe: taken, and left for the owner to act on */
	VERDICT_SCATTERED, /* no room to note another hole: left unacknowledged */
	VERDICT_MALFORMED,
	VERDICT_VIOLATION,
	VERDICT_CLOSED, /* it ended the connection, and a reset tells the sender that we know */
	VERDICT_ENDED,	/* the same, but the connection was over already */
};

/* An IP address and a port. All zero is none. */
struct wire_address {
	uint8_t host[16]; /* IPv4 takes the first four */
	uint16_t port;
	uint16_t ip_version;
};

/* ---- Packets ---- */

struct packet_header {
	uint32_t number;  /* the low bits of the packet number */
	uint32_t ack;	  /* and of the largest received */
	uint16_t ack_run; /* how many in a row end there */
	uint16_t signals;
	uint16_t ack_delay;
	struct credit limit;
};

struct chunk {
	uint8_t type; /* RECORD_PAD if the packet has none */
	uint8_t opcode;
	bool refused;  /* in a RESULT */
	uint8_t marks; /* RECORD_LAZY, RECORD_SQUEEZED and RECORD_URGENT */
	uint8_t count; /* messages in the parcel */
	uint32_t seq;
	uint64_t total_bytes; /* of the parcel's body, or what is announced or referred to */
	uint64_t offset;
	uint64_t imm;
	const uint8_t *data; /* as read; in an announcement, the op header */
	uint32_t len_bytes;
	/* The bodies that wire_coalesce() has added, which `count` and `total_bytes` include. */
	uint32_t more_count;
	const struct iovec *more;
};

/* The data of a REFERENCE, which covers at most WIRE_REFERENCE_BYTES. */
struct reference {
	uint64_t data_address;
	uint64_t lease_address;
};

#define WIRE_REFERENCE_BYTES (256 * KIB)

/* Shows that one side of a sealed connection has a further key. */
struct key_proof {
	uint64_t key_id;
	uint8_t mac[WIRE_MAC_BYTES];
};

enum challenge_flags {
	CHALLENGE_UNANSWERED = 1 << 0, /* the sender gets no acks, so our route may be at fault */
	CHALLENGE_SPARE_PORT = 1 << 1, /* nothing can be sent to its source */
	CHALLENGE_OTHER_LINK = 1 << 2, /* it left by the link that the handshake did not use */
};

/* A packet that tries a route. It asks for a token to be echoed, or echoes one, or both. */
struct route_probe {
	uint64_t response; /* a token of zero is absent */
	uint64_t challenge;
	uint8_t flags; /* enum challenge_flags */
};

/* A packet that is to be written, or has been read. */
struct packet {
	struct packet_header header;
	record_set_t records; /* those before the chunk; says which of the fields below are set */
	struct chunk chunk;

	uint32_t pad_bytes; /* to be written only */

	/* The fields of each record lie together, as they do on the wire. */
	uint32_t congested_count;
	uint8_t range_count;
	uint8_t grant_count;
	uint8_t unused;
	uint8_t close_cause;
	uint32_t close_reason;
	struct credit returned;
	struct credit cap;
	struct credit recall;
	struct credit demand;
	struct credit ceiling;
	struct key_proof proof;
	struct route_probe probe;
	struct ack_range {
		uint16_t gap; /* packets skipped, going down */
		uint16_t len;
	} ranges[WIRE_MAX_ACK_RANGES];
	uint32_t grants[WIRE_MAX_GRANTS];
};

/* Two values of the IP header's ECN field. */
#define WIRE_ECN_NONE	   0
#define WIRE_ECN_CONGESTED 3

/* A packet as it arrived, with its protection off. The sender may still be able to write it. */
struct received {
	const uint8_t *data;
	uint16_t len_bytes;
	uint8_t ecn;
	uint32_t waited_ns; /* in this host, outside the network */
};

/* Packets of one connection that arrived in a row, of which the first `count` have been read. */
struct rx_burst {
	const struct received *packets;
	uint32_t count;
	uint32_t max_count;
	size_t len_bytes; /* of those read */
};

/* The connection ID of packets to @to_id. Mixing in the sender shuts out its earlier lives. */
uint64_t wire_cid(uint64_t to_id, uint64_t from_id);

/* Write all of @packet but its chunk's data, and return where that goes. */
uint8_t *wire_write(uint8_t *at, uint64_t cid, const struct packet *packet);

/* Some of its steps. */
uint8_t *wire_put_header(uint8_t *at, uint64_t cid, const struct packet_header *header);
uint8_t *wire_put_credit(uint8_t *at, struct credit credit);
uint8_t *wire_put_chunk(uint8_t *at, const struct chunk *chunk);

/* False if the @len bytes at @data are not a well-formed packet. */
bool wire_parse(const uint8_t *data, size_t len, struct packet *packet);

/* The same for one that is a @header alone, or that and a @parcel. False for any other. */
bool wire_parse_plain(const uint8_t *data, size_t len, struct packet_header *header,
		      struct chunk *parcel);

/*
 * Read the next of @burst, if it says nothing new but its chunk, which replaces that of @first. So
 * a header that many packets share is acted on once.
 */
bool wire_parse_next(struct rx_burst *burst, struct packet *first);

/*
 * Read on while such packets have the plain parcels that follow the one in @first, and join them to
 * it as GRO would. @bodies has room for the rest of @burst.
 */
void wire_coalesce(struct rx_burst *burst, struct packet *first, struct iovec *bodies);

/* ---- Protection ---- */

uint32_t wire_trailer_bytes(enum protection protection);
uint32_t wire_crc(const uint8_t *data, size_t len);

/* Give the packet at @data its CRC, if @protection is one, and return the datagram's length. */
size_t wire_add_crc(enum protection protection, uint8_t *data, size_t len);

/* The same for a packet that has a CRC, and whose last @len_bytes lie at @source instead. */
size_t wire_add_gathered_crc(uint8_t *data, size_t head_bytes, const uint8_t *source,
			     size_t len_bytes);

/* The reverse, for a datagram that is longer than its trailer. Zero if it is damaged. */
size_t wire_check_crc(enum protection protection, const uint8_t *data, size_t len);

/* ---- Messages ---- */

/* What a put does to its word, if it is an atomic. */
enum atomic_code {
	ATOMIC_ADD = 1,
	ATOMIC_AND,
	ATOMIC_OR,
	ATOMIC_XOR,
	ATOMIC_SWAP,
	ATOMIC_COMPARE_SWAP,
	ATOMIC_LOAD,
	ATOMIC_MIN,
	ATOMIC_MAX,
	ATOMIC_SIGNED_MIN,
	ATOMIC_SIGNED_MAX,
	ATOMIC_LOGICAL_AND,
	ATOMIC_LOGICAL_OR,
	ATOMIC_LOGICAL_XOR,
	ATOMIC_LAST = ATOMIC_LOGICAL_XOR,
	ATOMIC_FETCH = 16, /* added to one of those: the reply has what the word was before */
};

/* Where a message that is not plain is to go. */
struct op_hdr {
	union {
		uint64_t tag;
		uint64_t key;
	};
	uint64_t offset;
	bool notify;
	uint8_t atomic; /* enum atomic_code, or zero */
};

#define OP_HDR_MAX_BYTES 17

/* A message that is announced or is not plain, as its receiver reads it. */
struct msg_hdr {
	uint8_t opcode;
	uint32_t seq;
	struct op_hdr op_hdr;
	uint64_t imm;
	uint64_t len_bytes;
	const uint8_t *data; /* null if it was announced */
	uint64_t region; /* of an announced put: the serial of the one it first found, or zero */
};

/*
 * A parcel's body is a row of entries, one for each message: a 16-bit head, the immediate value
 * unless it is zero, any op header, and the data. Entries start a multiple of 8 bytes apart, so in
 * a body that is stored at ENTRY_BODY_OFFSET every message is aligned.
 */
#define ENTRY_ALIGN	  8
#define ENTRY_HEAD_BYTES  2
#define ENTRY_BODY_OFFSET (ENTRY_ALIGN - ENTRY_HEAD_BYTES)
#define ENTRY_LEN_MASK	  0x3fff
#define ENTRY_HAS_IMM	  0x4000
#define ENTRY_RESERVED	  0x8000
#define ENTRY_MAX_LEAD	  (ENTRY_HEAD_BYTES + 8)

/* The first segment of a message starts with the length and the immediate value of the whole. */
#define SEGMENT_HEAD_BYTES 16

#define WIRE_MAX_BODY_BYTES (ENTRY_MAX_LEAD + OP_HDR_MAX_BYTES + WIRE_EAGER_BYTES)
#define WIRE_MAX_ENTRIES    UINT8_MAX

bool opcode_is_rma(enum opcode opcode);
uint32_t op_hdr_bytes(enum opcode opcode);
uint8_t *op_hdr_put(uint8_t *at, enum opcode opcode, const struct op_hdr *op_hdr);

/* An entry's lead is its head and its immediate value. @len is of all that follows. */
uint32_t entry_lead_bytes(bool has_imm);
uint8_t *entry_put_lead(uint8_t *at, uint32_t len, uint64_t imm);

/* The size of the entry that starts with @head, without its padding. */
uint32_t entry_bytes(uint16_t head);

/* What a parcel or a message takes from the credit. A small one costs the same if announced. */
struct credit wire_parcel_cost(uint32_t count, uint32_t body_bytes);
struct credit wire_message_cost(enum opcode opcode, uint64_t len_bytes, bool has_imm);

/* Whether @body is exactly @count plain entries. */
bool wire_body_valid(const uint8_t *body, uint32_t body_bytes, uint32_t count);

/* Read an entry of hdr->opcode from up to @len bytes. Returns its size, or zero if it is bad. */
uint32_t wire_parse_entry(const uint8_t *entry, uint32_t len, struct msg_hdr *hdr);

/* What an ANNOUNCE, the request to send, says. */
struct msg_hdr wire_parse_rts(const struct chunk *chunk);

#endif
