/* SPDX-License-Identifier: BSD-3-Clause */
/* The Wireshark dissector, through tshark, on a capture of every kind of frame. */
#include <stdio.h>
#include <stdlib.h>

#include "apps/capture/dump.h"
#include "drivers/net/addr.h"
#include "proto/handshake.h"
#include "proto/wire.h"
#include "tests/apps/program.h"
#include "tests/apps/shell.h"

#define TAG	  UINT64_C(0x1122334455667788)
#define MUTATIONS 5000

/*
 * Each frame's fields in order as "name=value ", after any complaint of Wireshark's or of Lua's.
 * Wireshark 4.0 shows a flag as 0 or 1, and 4.4 as False or True.
 */
#define FIELDS                                                                                     \
	" -T pdml | sed -nE 's/^<\\/packet>/|/p; "                                                 \
	"s/.* name=\"(_ws\\.(lua.error|malformed|expert)[^\"]*)\".*/\\1 /p; "                      \
	"s/ show=\"False\"/ show=\"0\"/; s/ show=\"True\"/ show=\"1\"/; "                          \
	"s/.*<field name=\"sluice\\.([^\"]*)\".* show=\"([^\"]*)\".*/\\1=\\2 /p' "                 \
	"| tr -d '\\n' | tr '|' '\\n'"

#define SIGNALLING_FIELDS(no_eager, full)                                                          \
	"tag=0x1122334455667788 packet=4294967295 ack=900 no_eager=" #no_eager                     \
	" unmatched_full=" #full " ack.run=3 ack.delay=40 limit.sends=50 limit.bytes=60 "
#define HEADER_FIELDS	       SIGNALLING_FIELDS(0, 0)
#define HANDSHAKE_FIELDS(kind) "tag=0x0000000000000000 kind=" #kind " version=1 "
#define PLAIN		       "prompt=0 squeezed=0 "
#define BODY_FIELDS                                                                                \
	"message= message.has_imm=0 message.length=3 message.data=61:62:63 "                       \
	"message= message.has_imm=0 message.length=0 "                                             \
	"message= message.has_imm=1 message.length=1 imm=18446744073709551615 message.data=7a "

struct specimen {
	uint8_t data[320];
	size_t len;
	const char *fields;
};

static struct specimen specimens[64];
static int specimen_count;

static uint8_t *begin_signalling(uint16_t signals)
{
	const struct packet_header header = { UINT32_MAX, 900, 3, signals, 40, { 50, 60 } };

	return wire_put_header(specimens[specimen_count].data, TAG, &header);
}

static uint8_t *begin(void)
{
	return begin_signalling(0);
}

static void end(const uint8_t *at, const char *fields)
{
	struct specimen *specimen = &specimens[specimen_count++];

	specimen->len = (size_t)(at - specimen->data);
	specimen->fields = fields;
}

static void add_handshake(struct handshake hs, uint8_t kind, const char *fields)
{
	uint8_t *data = specimens[specimen_count].data;

	hs.kind = kind;
	hs.version = WIRE_VERSION;
	end(data + handshake_write(data, &hs), fields);
}

#define NO_LATER_FEATURES                                                                          \
	"features.atomics=0 features.segments=0 features.lazy_acks=0 features.one_copy=0 "
#define FEATURE_FIELDS                                                                             \
	"features=0x0000000000000004 features.closing=0 features.demand=0 features.keys=1 "        \
	"features.private=0 features.routes=0 features.lanes=0 " NO_LATER_FEATURES
#define LIMIT_FIELDS	 FEATURE_FIELDS "max_message=5000000000 opening.sends=6 opening.bytes=9000 "
#define ZEROS_8		 "00:00:00:00:00:00:00:00:"
#define ZEROS_32	 ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8
#define MAC_FIELDS	 "mac=09:" ZEROS_8 "00:00:00:00:00:00:00 "
#define SIGNATURE_FIELDS "signature=09:" ZEROS_8 "00:00:00:00:00:00:00 "
#define SITE_FIELDS	 "site=7f:" ZEROS_8 ZEROS_8 "00 "
#define NOISE_FIELDS                                                                               \
	"jitter_ns=0 ring_frames=0 greeting.length=0 " KEY_ID_FIELDS                               \
	"ephemeral=07:" ZEROS_8 ZEROS_8 ZEROS_8                                                    \
	"00:00:00:00:00:00:00 sealed=08:" ZEROS_32 ZEROS_32 ZEROS_32 ZEROS_8 ZEROS_8               \
	"00:00:00 " MAC_FIELDS
#define KEY_ID_FIELDS "key_id=0x0000000000000021 "
#define COOKIE_FIELDS "cookie=01:00:00:00:00:00:00:00:02:00:00:00:00:00:00:00 "
#define OPENER_FIELDS "max_datagram=1472 first_number=11 sender_id=0x0000000000000012 "
#define DEVICE_FIELDS "jitter_ns=7 ring_frames=8 greeting.length=2 greeting=68:69 "
#define TO_FIELDS     "receiver_id=0x0000000000000013 "

static void add_handshakes(void)
{
	const struct handshake offer = { .datagram_bytes = 1472,
					 .first_number = 11,
					 .from_id = 0x12,
					 .to_id = 0x13,
					 .features = 4,
					 .max_message_bytes = 5000000000,
					 .credit = { 6, 9000 },
					 .cookie = { 1, 2 },
					 .jitter_ns = 7,
					 .rx_slots = 8,
					 .data_len = 2,
					 .data = "hi" };

	add_handshake(offer, HANDSHAKE_HELLO,
		      HANDSHAKE_FIELDS(1) OPENER_FIELDS LIMIT_FIELDS COOKIE_FIELDS DEVICE_FIELDS);
	add_handshake((struct handshake){ .to_id = 0x13, .cookie = { 1, 2 }, .port = 7001 },
		      HANDSHAKE_RETRY,
		      HANDSHAKE_FIELDS(2) TO_FIELDS COOKIE_FIELDS "sibling_port=7001 ");
	add_handshake(offer, HANDSHAKE_WELCOME,
		      HANDSHAKE_FIELDS(3) OPENER_FIELDS TO_FIELDS LIMIT_FIELDS DEVICE_FIELDS);
	add_handshake((struct handshake){ .to_id = 0x13, .reason = 99, .cause = CLOSE_REFUSED },
		      HANDSHAKE_REFUSE, HANDSHAKE_FIELDS(4) TO_FIELDS "reason=99 cause=4 ");
	add_handshake((struct handshake){ .from_id = TAG }, HANDSHAKE_RESET,
		      HANDSHAKE_FIELDS(5) "reset_tag=0x1122334455667788 ");
}

static void add_sealed_offer(uint8_t kind, size_t len, const char *fields)
{
	const struct handshake offer = { .datagram_bytes = 1472,
					 .first_number = 11,
					 .from_id = 0x12,
					 .to_id = 0x13,
					 .features = FEATURE_KEYS,
					 .max_message_bytes = 5000000000,
					 .credit = { 6, 9000 },
					 .cookie = { 1, 2 } };
	struct specimen *sealed = &specimens[specimen_count];

	add_handshake(offer, kind, fields);
	sealed->data[80] = 0x21;
	sealed->data[88] = 7;
	sealed->data[120] = 8;
	sealed->data[236] = 9;
	sealed->data[252] = 9;
	sealed->len = len;
}

static void add_keyed_handshakes(void)
{
	add_sealed_offer(HANDSHAKE_HELLO, 252,
			 HANDSHAKE_FIELDS(1) OPENER_FIELDS LIMIT_FIELDS COOKIE_FIELDS NOISE_FIELDS);
	add_sealed_offer(
		HANDSHAKE_WELCOME, 268,
		HANDSHAKE_FIELDS(3)
			OPENER_FIELDS TO_FIELDS LIMIT_FIELDS NOISE_FIELDS SIGNATURE_FIELDS);
	add_handshake((struct handshake){ .to_id = 0x13,
					  .features = FEATURE_KEYS,
					  .stale_stamp = 5,
					  .cookie = { 1, 2 },
					  .data_len = 18,
					  .data = { 127 },
					  .is_signed = true,
					  .mac = { 9 } },
		      HANDSHAKE_RETRY,
		      HANDSHAKE_FIELDS(2) TO_FIELDS FEATURE_FIELDS
		      "stale_stamp=5 " COOKIE_FIELDS
		      "sibling_port=0 " SITE_FIELDS SIGNATURE_FIELDS);
	add_handshake(
		(struct handshake){
			.to_id = 0x13, .cause = CLOSE_FULL, .is_signed = true, .mac = { 9 } },
		HANDSHAKE_REFUSE,
		HANDSHAKE_FIELDS(4) TO_FIELDS "reason=0 cause=5 " SIGNATURE_FIELDS);
	add_handshake((struct handshake){ .from_id = TAG, .is_signed = true, .mac = { 9 } },
		      HANDSHAKE_RESET,
		      HANDSHAKE_FIELDS(5) "reset_tag=0x1122334455667788 " SIGNATURE_FIELDS);
	add_handshake(
		(struct handshake){
			.from_id = TAG, .key_id = 0x21, .data_len = 18, .data = { 127 } },
		HANDSHAKE_QUERY,
		HANDSHAKE_FIELDS(6) "reset_tag=0x1122334455667788 " KEY_ID_FIELDS SITE_FIELDS);
	end(store64(store64(store64(store8(begin(), RECORD_PROOF), 0x21), 9), 0),
	    HEADER_FIELDS "record=0x0b " KEY_ID_FIELDS MAC_FIELDS);
}

static void add_controls(void)
{
	uint8_t *at;

	end(begin(), HEADER_FIELDS);
	end(begin_signalling(SIGNAL_NO_EAGER), SIGNALLING_FIELDS(1, 0));
	end(begin_signalling(SIGNAL_UNMATCHED_FULL), SIGNALLING_FIELDS(0, 1));
	end(store16(store8(store8(begin(), RECORD_PING), RECORD_PAD), 0),
	    HEADER_FIELDS "record=0x01 record=0x00 padding=00:00 ");

	at = store8(store32(store8(begin(), RECORD_ACK), 5), 2);
	end(store16(store16(store16(store16(at, 1), 2), 3), 4),
	    HEADER_FIELDS "record=0x02 ack.congested=5 ack.ranges=2 ack.skipped=1 ack.received=2 "
			  "ack.skipped=3 ack.received=4 ");

	at = store8(store8(begin(), RECORD_REQUEST), RECORD_RETURN);
	at = wire_put_credit(wire_put_credit(at, (struct credit){ 1, 2 }), (struct credit){ 3, 4 });
	end(wire_put_credit(store8(at, RECORD_RECALL), (struct credit){ 5, 6 }),
	    HEADER_FIELDS "record=0x03 record=0x04 returned.sends=1 returned.bytes=2 cap.sends=3 "
			  "cap.bytes=4 record=0x05 recall.sends=5 recall.bytes=6 ");

	at = wire_put_credit(store8(begin(), RECORD_DEMAND), (struct credit){ 1, 2 });
	end(wire_put_credit(store8(at, RECORD_CEILING), (struct credit){ 3, 4 }),
	    HEADER_FIELDS "record=0x09 demand.sends=1 demand.bytes=2 record=0x0a ceiling.sends=3 "
			  "ceiling.bytes=4 ");

	at = store32(store32(store8(store8(begin(), RECORD_GRANT), 2), 70), 71);
	end(store32(store8(store8(at, RECORD_CLOSE), CLOSE_ABORTED), 99),
	    HEADER_FIELDS "record=0x06 grants=2 grant=70 grant=71 record=0x07 cause=2 reason=99 ");
}

static void add_load(uint8_t *at, struct chunk chunk, const uint8_t *data, size_t len,
		     const char *fields)
{
	end(mempcpy(wire_put_chunk(at, &chunk), data, len), fields);
}

static void add_loads(void)
{
	uint8_t body[27] = { 0 };
	struct chunk chunk = { RECORD_PARCEL, .marks = RECORD_URGENT, .count = 3, .seq = 21 };

	memcpy(entry_put_lead(body, 3, 0), (const uint8_t[]){ 'a', 'b', 'c' }, 3);
	*entry_put_lead(body + 16, 1, UINT64_MAX) = 'z';
	add_load(store8(begin(), RECORD_CROWD), chunk, body, sizeof(body),
		 HEADER_FIELDS "record=0x08 record=0x10 prompt=1 squeezed=0 messages=3 "
			       "parcel=21 " BODY_FIELDS);

	chunk.marks = RECORD_LAZY;
	add_load(begin(), chunk, body, sizeof(body),
		 HEADER_FIELDS "record=0x30 " PLAIN "messages=3 parcel=21 " BODY_FIELDS);

	/* Out of order, and overlapping. */
	chunk = (struct chunk){ RECORD_FRAGMENT, .count = 3, .seq = 22,
				.total_bytes = sizeof(body) };
	chunk.offset = 3;
	add_load(begin(), chunk, body + 3, sizeof(body) - 3,
		 HEADER_FIELDS
		 "record=0x11 " PLAIN "messages=3 parcel=22 length=27 offset=3 data=62:"
		 "63:00:00:00:00:00:00:00:00:00:00:00:01:40:ff:ff:ff:ff:ff:ff:ff:ff:7a ");
	chunk.offset = 0;
	add_load(begin(), chunk, body, 4,
		 HEADER_FIELDS "record=0x11 " PLAIN "messages=3 parcel=22 length=27 offset=0 "
			       "data=03:00:61:62 " BODY_FIELDS);

	chunk = (struct chunk){ RECORD_ANNOUNCE, .seq = 23, .total_bytes = 6000000000, .imm = 9 };
	add_load(begin(), chunk, body, 0,
		 HEADER_FIELDS "record=0x12 " PLAIN "parcel=23 length=6000000000 imm=9 ");
	chunk = (struct chunk){ RECORD_BULK, .marks = RECORD_SQUEEZED, .seq = 23,
				.offset = 5000000000 };
	add_load(begin(), chunk, body + 2, 2,
		 HEADER_FIELDS "record=0x13 prompt=0 squeezed=1 parcel=23 offset=5000000000 "
			       "data=61:62 ");
}

#define TAG_FIELDS "label.tag=0x0000000000000031 "
#define KEY_FIELDS "label.key=0x0000000000000031 label.offset=5000000000 label.notify=1 "

static const struct op_hdr op_hdr = { .key = 0x31, .offset = 5000000000, .notify = true };

/* Write an entry whose data is "z". */
static uint8_t *put_labelled(uint8_t *at, enum opcode opcode, uint64_t imm)
{
	return store8(
		op_hdr_put(entry_put_lead(at, op_hdr_bytes(opcode) + 1, imm), opcode, &op_hdr),
		'z');
}

static void add_labelled_parcels(void)
{
	uint8_t body[40] = { 0 };
	struct chunk chunk = { RECORD_PARCEL, OP_TAGGED, .count = 2, .seq = 24 };

	put_labelled(body, OP_TAGGED, 0);
	add_load(begin(), chunk, body, put_labelled(body + 16, OP_TAGGED, 9) - body,
		 HEADER_FIELDS "record=0x14 " PLAIN "messages=2 parcel=24 "
			       "message= message.has_imm=0 message.length=9 " TAG_FIELDS
			       "message.data=7a "
			       "message= message.has_imm=1 message.length=9 imm=9 " TAG_FIELDS
			       "message.data=7a ");

	chunk = (struct chunk){ RECORD_FRAGMENT, OP_TAGGED, .count = 1, .seq = 25,
				.total_bytes = 11 };
	add_load(begin(), chunk, body, 2,
		 HEADER_FIELDS "record=0x15 " PLAIN
			       "messages=1 parcel=25 length=11 offset=0 data=09:00 ");
	chunk.offset = 2;
	add_load(begin(), chunk, body + 2, 9,
		 HEADER_FIELDS "record=0x15 " PLAIN "messages=1 parcel=25 length=11 offset=2 "
			       "data=31:00:00:00:00:00:00:00:7a "
			       "message= message.has_imm=0 message.length=9 " TAG_FIELDS
			       "message.data=7a ");

	chunk = (struct chunk){ RECORD_PARCEL, OP_PUT, .count = 1, .seq = 26 };
	add_load(begin(), chunk, body, put_labelled(body, OP_PUT, 0) - body,
		 HEADER_FIELDS "record=0x18 " PLAIN "messages=1 parcel=26 "
			       "message= message.has_imm=0 message.length=18 " KEY_FIELDS
			       "message.data=7a ");
	chunk = (struct chunk){ RECORD_FRAGMENT, OP_PUT, .count = 1, .seq = 27,
				.total_bytes = 8219 };
	add_load(begin(), chunk, body, 2,
		 HEADER_FIELDS "record=0x19 " PLAIN
			       "messages=1 parcel=27 length=8219 offset=0 data=12:00 ");
}

static void add_announcement(enum opcode opcode, uint64_t len_bytes, const char *fields)
{
	const struct chunk chunk = { RECORD_ANNOUNCE, opcode, .seq = 28, .total_bytes = len_bytes };

	end(op_hdr_put(wire_put_chunk(begin(), &chunk), opcode, &op_hdr), fields);
}

static void add_transfers(void)
{
	add_announcement(OP_TAGGED, 1,
			 HEADER_FIELDS "record=0x16 " PLAIN "parcel=28 length=1 imm=0 " TAG_FIELDS);
	add_announcement(OP_PUT, 8193,
			 HEADER_FIELDS "record=0x1a " PLAIN
				       "parcel=28 length=8193 imm=0 " KEY_FIELDS);
	add_announcement(OP_GET, 0,
			 HEADER_FIELDS "record=0x1e " PLAIN "parcel=28 length=0 imm=0 " KEY_FIELDS);
	add_load(begin(), (struct chunk){ RECORD_BULK, OP_GET, .seq = 28, .offset = 7 },
		 (const uint8_t *)"z", 1,
		 HEADER_FIELDS "record=0x1f " PLAIN "parcel=28 offset=7 data=7a ");
	end(wire_put_chunk(begin(), &(struct chunk){ RECORD_RESULT, .refused = true, .seq = 28 }),
	    HEADER_FIELDS "record=0x20 " PLAIN "parcel=28 refused=1 ");
	add_load(begin(),
		 (struct chunk){ RECORD_REFERENCE, .seq = 28, .total_bytes = 9, .offset = 7 },
		 (const uint8_t *)&(struct reference){ 0x10, 0x20 }, sizeof(struct reference),
		 HEADER_FIELDS
		 "record=0x21 " PLAIN "parcel=28 offset=7 reference.length=9 "
		 "reference.data=0x0000000000000010 reference.lease=0x0000000000000020 ");
}

#define ATOMIC_FIELDS(notify, op, fetch)                                                           \
	HEADER_FIELDS "record=0x18 " PLAIN "messages=1 parcel=29 message= message.has_imm=0 "      \
		      "message.length=21 label.key=0x0000000000000031 label.offset=8 "             \
		      "label.notify=" #notify " label.atomic=" #op " label.fetch=" #fetch          \
		      " message.data=05:00:00:00 "

static void add_atomic(bool notify, uint8_t code, const char *fields)
{
	const struct op_hdr label = { .key = 0x31, .offset = 8, .notify = notify, .atomic = code };
	uint8_t body[32];
	uint8_t *at = entry_put_lead(body, op_hdr_bytes(OP_PUT) + sizeof(uint32_t), 0);

	at = store32(op_hdr_put(at, OP_PUT, &label), 5);
	add_load(begin(), (struct chunk){ RECORD_PARCEL, OP_PUT, .count = 1, .seq = 29 }, body,
		 at - body, fields);
}

static void add_atomics(void)
{
	const struct chunk get = { RECORD_ANNOUNCE, OP_GET, .seq = 28 };
	struct op_hdr label = op_hdr;

	add_atomic(false, ATOMIC_ADD, ATOMIC_FIELDS(0, 1, 0));
	add_atomic(true, ATOMIC_XOR, ATOMIC_FIELDS(1, 4, 0));
	add_atomic(false, ATOMIC_LOAD | ATOMIC_FETCH, ATOMIC_FIELDS(0, 7, 1));

	/* The bits mean nothing in a get. */
	label.atomic = ATOMIC_ADD;
	end(op_hdr_put(wire_put_chunk(begin(), &get), OP_GET, &label),
	    HEADER_FIELDS "record=0x1e " PLAIN "parcel=28 length=0 imm=0 " KEY_FIELDS);
}

#define ROUTES_FIELDS                                                                              \
	HANDSHAKE_FIELDS(3)                                                                        \
	OPENER_FIELDS TO_FIELDS                                                                    \
		"features=0x0000000000000012 features.closing=0 features.demand=1 "                \
		"features.keys=0 "                                                                 \
		"features.private=0 features.routes=1 features.lanes=0 " NO_LATER_FEATURES         \
		"max_message=9000 "                                                                \
		"opening.sends=6 "                                                                 \
		"opening.bytes=9000 "                                                              \
		"jitter_ns=0 ring_frames=0 greeting.length=0 ceiling.sends=1 ceiling.bytes=2 "

static const struct handshake welcome = { .datagram_bytes = 1472,
					  .first_number = 11,
					  .from_id = 0x12,
					  .to_id = 0x13,
					  .features = FEATURE_DEMAND | FEATURE_ROUTES,
					  .max_message_bytes = 9000,
					  .credit = { 6, 9000 },
					  .ceiling = { 1, 2 } };

#define LANES_FIELDS(traits)                                                                       \
	HANDSHAKE_FIELDS(3)                                                                        \
	OPENER_FIELDS TO_FIELDS                                                                    \
		"features=0x0000000000000020 features.closing=0 features.demand=0 "                \
		"features.keys=0 "                                                                 \
		"features.private=0 features.routes=0 features.lanes=1 " NO_LATER_FEATURES         \
		"max_message=9000 "                                                                \
		"opening.sends=6 opening.bytes=9000 jitter_ns=0 ring_frames=0 " traits             \
		" greeting.length=0 "

static void add_lanes(void)
{
	struct handshake hs = welcome;

	hs.features = FEATURE_LANES;
	hs.traits = 5 | TRAIT_HIGH_PRIORITY;
	add_handshake(hs, HANDSHAKE_WELCOME,
		      LANES_FIELDS("lane=5 high_priority=1 port_may_close=0"));
	hs.traits = 2 | 0x10;
	add_handshake(hs, HANDSHAKE_WELCOME,
		      LANES_FIELDS("lane=2 high_priority=0 port_may_close=1"));
}

static void add_routes(void)
{
	struct handshake hs = welcome;

	add_handshake(hs, HANDSHAKE_WELCOME, ROUTES_FIELDS);
	hs.other_address = (struct wire_address){ { 198, 18, 0, 9 }, 7000, 4 };
	add_handshake(hs, HANDSHAKE_WELCOME,
		      ROUTES_FIELDS "other.ipv4=198.18.0.9 other.port=7000 ");
	hs.other_address = (struct wire_address){ { 0x20, 1, 0x0d, 0xb8, [15] = 9 }, 7000, 6 };
	add_handshake(hs, HANDSHAKE_WELCOME,
		      ROUTES_FIELDS "other.ipv6=2001:db8::9 other.port=7000 ");

	uint8_t *at = store8(store64(store8(begin(), RECORD_CHALLENGE), 0x41),
			     CHALLENGE_UNANSWERED | CHALLENGE_OTHER_LINK);

	end(store64(store8(at, RECORD_RESPONSE), 0x42), HEADER_FIELDS
	    "record=0x0c token=0x0000000000000041 challenge.unanswered=1 "
	    "challenge.spare_port=0 challenge.other_link=1 record=0x0d token=0x0000000000000042 ");
}

static struct dump dump;
static const char *source = "127.0.0.1:50001";
static const char *destination = "127.0.0.1:50002";

static void capture_begin(void)
{
	add_handshakes();
	add_controls();
	add_loads();
	add_labelled_parcels();
	add_transfers();
	add_atomics();
	add_keyed_handshakes();
	add_lanes();
	add_routes();
	ck_assert(dump_open(&dump, "frames"));
}

/* A @crc of zero is left out. */
static void capture_add(struct specimen specimen, uint32_t crc)
{
	struct tap_record record = {
		.len_bytes = (uint16_t)(specimen.len + (crc != 0 ? WIRE_CRC_BYTES : 0)),
	};

	ck_assert(inet_parse(source, &record.from) == 0 &&
		  inet_parse(destination, &record.to) == 0);
	store32(specimen.data + specimen.len, crc);
	dump_write(&dump, &record, specimen.data);
}

static uint32_t crc_of(const struct specimen *specimen)
{
	return wire_crc(specimen->data, specimen->len);
}

static bool body_is_valid(const struct chunk *parcel)
{
	struct msg_hdr msg_hdr = { .opcode = parcel->opcode };
	uint32_t end = 0;

	if (parcel->opcode == OP_PLAIN)
		return wire_body_valid(parcel->data, parcel->len_bytes, parcel->count);
	for (unsigned int i = 0; i < parcel->count; i++) {
		const uint32_t at = min_u32(align_up(end, ENTRY_ALIGN), parcel->len_bytes);

		end = at + wire_parse_entry(parcel->data + at, parcel->len_bytes - at, &msg_hdr);
		if (end == at)
			return false;
	}
	return end == parcel->len_bytes && (parcel->opcode != OP_PUT || parcel->count == 1);
}

/* Whether the engine would take it. It checks a fragment's body only once that is whole. */
static bool is_well_formed(const struct specimen *specimen)
{
	struct handshake hs;
	struct packet frame;

	if (specimen->len >= WIRE_CID_BYTES && load64(specimen->data) == 0)
		return handshake_parse(specimen->data, specimen->len, &hs);
	return wire_parse(specimen->data, specimen->len, &frame) &&
	       (frame.chunk.type != RECORD_PARCEL || body_is_valid(&frame.chunk));
}

static void expect_line(const char **output, const char *wanted)
{
	const int len = (int)strcspn(*output, "\n");

	ck_assert_msg(len == (int)strlen(wanted) && memcmp(*output, wanted, len) == 0 &&
			      (*output)[len] == '\n',
		      "wanted\n%s\ngot\n%.*s", wanted, len, *output);
	*output += len + 1;
}

/* With the CRC, in two passes as Wireshark's window makes them. */
START_TEST(every_frame_and_record_gives_its_values)
{
	const bool with_crc = _i == 1;
	char wanted[2048];

	capture_begin();
	for (int i = 0; i < specimen_count; i++) {
		ck_assert(is_well_formed(&specimens[i]));
		capture_add(specimens[i], with_crc ? crc_of(&specimens[i]) : 0);
	}
	dump_close(&dump);

	const char *output = shell(TSHARK " -r frames %s" FIELDS, with_crc ? "-2" : "");

	for (int i = 0; i < specimen_count; i++) {
		const int len = snprintf(wanted, sizeof(wanted), "%s", specimens[i].fields);

		if (with_crc)
			snprintf(wanted + len, sizeof(wanted) - len, "crc=0x%08x ",
				 crc_of(&specimens[i]));
		expect_line(&output, wanted);
	}
	ck_assert_str_eq(output, "");
}
END_TEST

START_TEST(a_bad_crc_after_a_good_one_is_marked)
{
	capture_begin();
	capture_add(specimens[0], crc_of(&specimens[0]));
	capture_add(specimens[5], crc_of(&specimens[5]) + 1);
	dump_close(&dump);
	ck_assert_str_eq(shell(TSHARK " -r frames -T fields -e _ws.col.Info"),
			 "50001 → 50002 HELLO\n"
			 "50001 → 50002 Packet=4294967295 Ack=900 [bad CRC]\n");
}
END_TEST

START_TEST(a_handshake_names_its_lane_in_the_summary)
{
	add_lanes();
	ck_assert(dump_open(&dump, "frames"));
	capture_add(specimens[0], 0);
	dump_close(&dump);
	ck_assert_str_eq(shell(TSHARK " -r frames -Y 'sluice.lane == 5' -T fields -e _ws.col.Info"),
			 "50001 → 50002 WELCOME Lane=5\n");
}
END_TEST

START_TEST(atomics_and_segments_each_have_their_feature_bit)
{
	struct handshake hs = welcome;

	ck_assert(dump_open(&dump, "frames"));
	for (int i = 0; i < 2; i++) {
		hs.features = i == 0 ? FEATURE_ATOMICS : FEATURE_SEGMENTS;
		add_handshake(hs, HANDSHAKE_WELCOME, NULL);
		capture_add(specimens[i], 0);
	}
	dump_close(&dump);
	ck_assert_str_eq(shell(TSHARK " -r frames" FIELDS " | grep -o 'features.[a-z]*=1'"),
			 "features.atomics=1\nfeatures.segments=1\n");
}
END_TEST

START_TEST(every_atomic_operation_is_named)
{
	ck_assert(dump_open(&dump, "frames"));
	for (unsigned int code = ATOMIC_ADD; code <= ATOMIC_LAST; code++) {
		add_atomic(false, (uint8_t)(code | ATOMIC_FETCH), NULL);
		capture_add(specimens[specimen_count - 1], 0);
	}
	dump_close(&dump);
	ck_assert_str_eq(
		shell(TSHARK " -r frames -V | sed -n 's/.*Atomic operation: //p'"),
		"Add (1)\nAnd (2)\nOr (3)\nXor (4)\nSwap (5)\nCompare and swap (6)\nLoad (7)\n"
		"Min (8)\nMax (9)\nSigned min (10)\nSigned max (11)\nLogical and (12)\n"
		"Logical or (13)\nLogical xor (14)\n");
}
END_TEST

START_TEST(each_record_has_its_family_and_ipv6_a_right_checksum)
{
	capture_begin();
	capture_add(specimens[5], 0);
	destination = "[2001:db8::2]:50002";
	capture_add(specimens[5], 0);
	source = "[fe80::1%7]:50003";
	specimens[5].data[specimens[5].len++] = RECORD_PING;
	store64(specimens[5].data, TAG + 1);
	capture_add(specimens[5], 0);
	dump_close(&dump);
	ck_assert_str_eq(
		shell(TSHARK
		      " -r frames -o udp.check_checksum:TRUE -T fields -E separator=, -e ip.src "
		      "-e ipv6.src -e ipv6.dst -e udp.checksum.status -e sluice.ack -e "
		      "_ws.malformed"),
		"127.0.0.1,,,3,900,\n,::,2001:db8::2,1,900,\n,fe80::1,2001:db8::2,1,900,\n");
}
END_TEST

/* As shm+udp gives: a connection with a CRC and one without, between the same addresses. */
START_TEST(a_crc_is_expected_by_tag_and_not_by_address)
{
	capture_begin();

	const struct specimen *offer = &specimens[specimen_count - 2];
	struct specimen local = specimens[5];

	store64(local.data, TAG + 1);
	capture_add(*offer, crc_of(offer));
	capture_add(specimens[5], crc_of(&specimens[5]));
	capture_add(*offer, 0);
	capture_add(local, 0);
	capture_add(*offer, 1);
	source = "127.0.0.2:50003";
	capture_add(specimens[5], 0x100);
	dump_close(&dump);
	ck_assert_str_eq(shell(TSHARK " -2 -r frames -T fields -e sluice.bad_crc -e sluice.invalid "
				      "| tr '\\t\\n' ,/"),
			 ",/,/,/,/1,/1,/");
}
END_TEST

/* The packet would pass for a clear one, were it not for the handshake. */
START_TEST(a_sealed_connection_is_known_at_any_address)
{
	struct specimen offer = { 0 };
	struct specimen packet = { .len = 60 };
	struct handshake hs = welcome;

	capture_begin();
	hs.kind = HANDSHAKE_WELCOME;
	hs.features = FEATURE_KEYS;
	offer.len = handshake_write(offer.data, &hs);
	capture_add(offer, crc_of(&offer));
	source = "127.0.0.2:50003";
	store64(packet.data, wire_cid(hs.to_id, hs.from_id));
	capture_add(packet, 0);
	store64(packet.data, wire_cid(hs.from_id, hs.to_id));
	capture_add(packet, 0);
	store64(packet.data, TAG);
	capture_add(packet, 0);
	dump_close(&dump);
	ck_assert_str_eq(shell(TSHARK " -r frames -Y sluice.sealed -T fields -e frame.number"),
			 "2\n3\n");
}
END_TEST

START_TEST(damaged_frames_are_judged_as_the_engine_judges_them)
{
	static bool verdicts[MUTATIONS];
	unsigned int seed = 1;
	int bad_count = 0;

	capture_begin();
	for (int i = 0; i < MUTATIONS; i++) {
		struct specimen specimen = specimens[i % specimen_count];
		const int dice = rand_r(&seed);

		/* A tag of its own, so that no fragment completes another's body. */
		if (load64(specimen.data) != 0)
			store64(specimen.data, TAG + i);
		if (dice % 4 == 0)
			specimen.len = 1 + rand_r(&seed) % (specimen.len + 8);
		else
			specimen.data[8 + rand_r(&seed) % (specimen.len - 8)] =
				(uint8_t)(rand_r(&seed) % (dice % 4 == 1 ? 256 : 36));
		verdicts[i] = is_well_formed(&specimen);
		bad_count += !verdicts[i];
		capture_add(specimen, 0);
	}
	dump_close(&dump);
	ck_assert_int_gt(bad_count, MUTATIONS / 10);

	const char *output =
		shell(TSHARK " -r frames -T fields -E separator=: -e _ws.col.Protocol"
			     " -e sluice.invalid -e _ws.lua.error -o sluice.guess_sealed:FALSE");

	for (int i = 0; i < MUTATIONS; i++) {
		const char *wanted = verdicts[i] ? "Sluice::\n" : "Sluice:1:\n";

		ck_assert_msg(strncmp(output, wanted, strlen(wanted)) == 0,
			      "frame %d, of specimen %d: %.40s", i + 1, i % specimen_count, output);
		output += strlen(wanted);
	}
}
END_TEST

/* Each is the first of its connection, so there is no handshake or earlier packet to go by. */
START_TEST(ciphertext_is_shown_as_sealed_and_no_clear_packet_is)
{
	const int sealed_count = 300;
	unsigned int seed = 1;

	capture_begin();
	for (int i = 0; i < sealed_count; i++) {
		struct specimen specimen = { .len = 44 + i % 200 };

		for (size_t at = 0; at < specimen.len; at++)
			specimen.data[at] = (uint8_t)rand_r(&seed);
		store32(specimen.data + WIRE_CID_BYTES, 77);
		capture_add(specimen, 0);
	}
	for (int i = 0; i < specimen_count; i++) {
		if (load64(specimens[i].data) == 0)
			continue;
		store64(specimens[i].data, TAG + i);
		capture_add(specimens[i], 0);
	}
	dump_close(&dump);
	ck_assert_str_eq(shell(TSHARK " -2 -r frames -T fields -e _ws.col.Info > info; "
				      "grep -c Sealed info; grep -c 'Packet=77 Sealed' info; head "
				      "-1 info; ! grep -F [ info"),
			 "300\n300\n50001 → 50002 Packet=77 Sealed (44 bytes)\n");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dissector");
	TCase *tcase = program_case(suite, "dissector");

	tcase_add_loop_test(tcase, every_frame_and_record_gives_its_values, 0, 2);
	tcase_add_test(tcase, a_bad_crc_after_a_good_one_is_marked);
	tcase_add_test(tcase, a_handshake_names_its_lane_in_the_summary);
	tcase_add_test(tcase, atomics_and_segments_each_have_their_feature_bit);
	tcase_add_test(tcase, every_atomic_operation_is_named);
	tcase_add_test(tcase, each_record_has_its_family_and_ipv6_a_right_checksum);
	tcase_add_test(tcase, a_crc_is_expected_by_tag_and_not_by_address);
	tcase_add_test(tcase, a_sealed_connection_is_known_at_any_address);
	tcase_add_test(tcase, damaged_frames_are_judged_as_the_engine_judges_them);
	tcase_add_test(tcase, ciphertext_is_shown_as_sealed_and_no_clear_packet_is);
	return suite;
}
