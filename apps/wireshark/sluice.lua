-- SPDX-License-Identifier: BSD-3-Clause
-- A Wireshark dissector for the frames of docs/wire.md. It accepts what proto/wire.c accepts.

local sluice = Proto("sluice", "Sluice")

local TAG_BYTES, CRC_BYTES = 8, 4
local HANDSHAKE_BYTES, RESET_BYTES, MAX_GREETING_BYTES = 80, 24, 64
local SITE_BYTES, MAC_BYTES, LEAST_SEALED_BYTES, LEAST_NOISE_BYTES = 18, 16, 44, 172
local MIN_DATAGRAM_BYTES, EAGER_BYTES, MAX_BODY_BYTES = 548, 8192, 8219
local MAX_ACK_RANGES, MAX_GRANTS, MAX_TRANSFER_BYTES = 16, 48, 2 ^ 46
local ACK_DELAY_UNIT_NS, ACK_DELAY_UNKNOWN = 256, 0xffff
local HELLO, RETRY, WELCOME, REFUSE, RESET, QUERY = 1, 2, 3, 4, 5, 6
local LAST_CONTROL, TYPE_MASK, FORM_MASK, FORM_SHIFT = 0x0d, 0x3f, 0x0c, 2
local PLAIN, TAGGED, PUT, GET = 0, 1, 2, 3
local LABEL_BYTES = { [PLAIN] = 0, [TAGGED] = 8, [PUT] = 17, [GET] = 17 }
local LEAST_ANNOUNCED_BYTES =
	{ [PLAIN] = EAGER_BYTES + 1, [TAGGED] = 1, [PUT] = EAGER_BYTES + 1, [GET] = 0 }
local FEATURE_DEMAND, FEATURE_KEYS, FEATURE_PRIVATE, FEATURE_ROUTES = 0x02, 0x04, 0x08, 0x10
local FEATURE_LANES, LANE_MASK = 0x20, 0x07
local ADDRESS_BYTES, INDEX_BITS = 20, 20
local ATOMIC_MASK, FETCH_MASK = 0x1e, 0x20
local MAX_REFERENCE_BYTES = 256 * 1024
local ACK_RUN_MASK = 0x3fff
local WRAP = 0x100000000
-- What `sluice capture` puts in the IP headers that it makes up. On IPv6 the first is the flow label.
local CAPTURE_ID, CAPTURE_TTL = 0x51ce, 255

local kinds = { "HELLO", "RETRY", "WELCOME", "REFUSE", "RESET", "QUERY" }
local features = { "closing", "demand", "keys", "private", "routes", "lanes", "atomics",
	"segments", "lazy_acks", "one_copy" }
local atomics = { "Add", "And", "Or", "Xor", "Swap", "Compare and swap", "Load", "Min", "Max",
	"Signed min", "Signed max", "Logical and", "Logical or", "Logical xor" }
local challenge_flags = { { "unanswered", "Sender gets no acks" },
	{ "spare_port", "From a spare port" }, { "other_link", "By the other link" } }
local types = {
	[0x00] = "PAD", [0x01] = "PING", [0x02] = "ACK", [0x03] = "REQUEST", [0x04] = "RETURN",
	[0x05] = "RECALL", [0x06] = "GRANT", [0x07] = "CLOSE", [0x08] = "CROWD", [0x09] = "DEMAND",
	[0x0a] = "CEILING", [0x0b] = "PROOF", [0x0c] = "CHALLENGE", [0x0d] = "RESPONSE",
	[0x10] = "PARCEL", [0x11] = "FRAGMENT", [0x12] = "ANNOUNCE", [0x13] = "BULK",
	[0x14] = "TAGGED PARCEL", [0x15] = "TAGGED FRAGMENT", [0x16] = "TAGGED ANNOUNCE",
	[0x18] = "PUT PARCEL", [0x19] = "PUT FRAGMENT", [0x1a] = "PUT ANNOUNCE",
	[0x1e] = "GET ANNOUNCE", [0x1f] = "GET BULK", [0x20] = "RESULT", [0x21] = "REFERENCE",
	[0x30] = "LAZY PARCEL", [0x34] = "LAZY TAGGED PARCEL", [0x38] = "LAZY PUT PARCEL",
}
local causes = {
	[0] = "Drained", "Closed", "Aborted", "Protocol violation", "Refused", "No room",
	"No version in common", "Stalled", "Key needed", "No keys", "Key unknown",
	"Not the address dialled", "Key removed", "Evicted for withholding", "Evicted for room",
}

-- Fields, by their filter names without "sluice."

local fields = {}

local function declare(make, name, ...)
	fields[name] = make("sluice." .. name, ...)
end

local function declare_credit(name, label)
	declare(ProtoField.uint32, name .. ".sends", label .. ", sends")
	declare(ProtoField.uint32, name .. ".bytes", label .. ", bytes")
end

declare(ProtoField.uint64, "tag", "Tag", base.HEX)
declare(ProtoField.uint32, "crc", "CRC32C", base.HEX)

declare(ProtoField.uint8, "kind", "Kind", base.DEC, kinds)
declare(ProtoField.uint8, "version", "Version")
declare(ProtoField.uint16, "max_datagram", "Largest datagram")
declare(ProtoField.uint32, "first_number", "First number")
declare(ProtoField.uint64, "sender_id", "Sender's identifier", base.HEX)
declare(ProtoField.uint64, "receiver_id", "Receiver's identifier", base.HEX)
declare(ProtoField.uint64, "reset_tag", "Tag answered", base.HEX)
declare(ProtoField.uint64, "features", "Features", base.HEX)
for i, name in ipairs(features) do
	declare(ProtoField.bool, "features." .. name, (name:gsub("^.", string.upper):gsub("_", " ")),
		16, nil, bit.lshift(1, i - 1))
end
declare(ProtoField.uint64, "max_message", "Largest message")
declare_credit("opening", "Opening credit")
declare(ProtoField.bytes, "cookie", "Cookie")
declare(ProtoField.uint32, "jitter_ns", "Jitter, ns")
declare(ProtoField.uint16, "ring_frames", "Frames in the receive ring")
declare(ProtoField.uint8, "lane", "Lane", base.DEC, nil, LANE_MASK)
declare(ProtoField.bool, "high_priority", "High priority", 8, nil, 0x08)
declare(ProtoField.bool, "port_may_close", "Sender's port may close while it lives", 8, nil, 0x10)
declare(ProtoField.uint16, "sibling_port", "Sibling's port")
declare(ProtoField.uint8, "cause", "Cause", base.DEC, causes)
declare(ProtoField.uint32, "reason", "Application's reason")
declare(ProtoField.uint8, "greeting.length", "Length of the application's data")
declare(ProtoField.bytes, "greeting", "Application's data")
declare(ProtoField.ipv4, "other.ipv4", "Sender's other host")
declare(ProtoField.ipv6, "other.ipv6", "Sender's other host")
declare(ProtoField.uint16, "other.port", "Sender's other port")
declare(ProtoField.uint64, "stale_stamp", "Stamp of the cookie turned down")
declare(ProtoField.uint64, "key_id", "Key's identifier", base.HEX)
declare(ProtoField.bytes, "site", "Site: the address by which an endpoint is known")
declare(ProtoField.bytes, "signature", "Signature")
declare(ProtoField.bytes, "ephemeral", "Ephemeral key")
declare(ProtoField.bytes, "sealed", "Encrypted data")
declare(ProtoField.bytes, "mac", "Authentication code")

declare(ProtoField.uint32, "packet", "Packet number")
declare(ProtoField.uint32, "ack", "Ack")
declare(ProtoField.uint16, "ack.run", "Ack run", base.DEC, nil, ACK_RUN_MASK)
declare(ProtoField.bool, "no_eager", "Sender's eager space is spent", 16, nil, 0x4000)
declare(ProtoField.bool, "unmatched_full", "Sender's budget for unmatched messages is spent", 16,
	nil, 0x8000)
declare(ProtoField.uint16, "ack.delay", "Ack delay")
declare_credit("limit", "Credit limit")

declare(ProtoField.uint8, "record", "Record", base.HEX, types, TYPE_MASK)
declare(ProtoField.bool, "prompt", "Asks for a prompt ack", 8, nil, 0x80)
declare(ProtoField.bool, "squeezed", "Sender is squeezed", 8, nil, 0x40)
declare(ProtoField.bytes, "padding", "Padding")
declare(ProtoField.uint32, "ack.congested", "Packets marked CE")
declare(ProtoField.uint8, "ack.ranges", "Ranges")
declare(ProtoField.uint16, "ack.skipped", "Packets skipped")
declare(ProtoField.uint16, "ack.received", "Packets received")
declare_credit("returned", "Given back")
declare_credit("cap", "Sender's cap")
declare_credit("recall", "Recalled")
declare_credit("demand", "Wanted at once")
declare_credit("ceiling", "Largest window")
declare(ProtoField.uint64, "token", "Token", base.HEX)
for i, flag in ipairs(challenge_flags) do
	declare(ProtoField.bool, "challenge." .. flag[1], flag[2], 8, nil, bit.lshift(1, i - 1))
end
declare(ProtoField.uint8, "grants", "Grants")
declare(ProtoField.uint32, "grant", "Granted parcel")
declare(ProtoField.uint8, "messages", "Messages")
declare(ProtoField.uint32, "parcel", "Parcel number")
declare(ProtoField.uint64, "length", "Whole length")
declare(ProtoField.uint64, "offset", "Offset")
declare(ProtoField.uint32, "reference.length", "Length referred to")
declare(ProtoField.uint64, "reference.data", "Address of the data", base.HEX)
declare(ProtoField.uint64, "reference.lease", "Address of the lease", base.HEX)
declare(ProtoField.uint64, "imm", "Immediate value")
declare(ProtoField.bytes, "data", "Data")
declare(ProtoField.none, "message", "Message")
declare(ProtoField.uint16, "message.length", "Length", base.DEC, nil, 0x3fff)
declare(ProtoField.bool, "message.has_imm", "Has an immediate value", 16, nil, 0x4000)
declare(ProtoField.bytes, "message.data", "Data")
declare(ProtoField.uint64, "label.tag", "Message's tag", base.HEX)
declare(ProtoField.uint64, "label.key", "Region's key", base.HEX)
declare(ProtoField.uint64, "label.offset", "Offset in the region")
declare(ProtoField.bool, "label.notify", "Raises an event at the target", 8, nil, 0x01)
declare(ProtoField.uint8, "label.atomic", "Atomic operation", base.DEC, atomics, ATOMIC_MASK)
declare(ProtoField.bool, "label.fetch", "Fetches the word", 8, nil, FETCH_MASK)
declare(ProtoField.bool, "refused", "Refused")
sluice.fields = fields

local invalid = ProtoExpert.new("sluice.invalid", "Malformed frame", expert.group.MALFORMED,
	expert.severity.ERROR)
local bad_crc = ProtoExpert.new("sluice.bad_crc", "Bad CRC32C", expert.group.CHECKSUM,
	expert.severity.ERROR)
sluice.experts = { invalid, bad_crc }

local CRC_AUTO, CRC_PRESENT, CRC_ABSENT = 0, 1, 2
sluice.prefs.crc = Pref.enum("CRC", CRC_AUTO, "Whether datagrams end in a CRC32C",
	{ { 1, "auto", CRC_AUTO }, { 2, "present", CRC_PRESENT }, { 3, "absent", CRC_ABSENT } }, false)
sluice.prefs.guess_sealed = Pref.bool("Recognise sealed packets", true,
	"Take a connection for sealed if its handshake says so, or its first packet cannot be read")

-- Wireshark goes through a capture in order once, and then visits frames at random. So what one
-- frame learns from earlier ones is kept under its number.
-- A connection may change its addresses, so it is known by its two tags.
local first_crc_frame -- by tag, and by pair of addresses
local sealed_tags, sealed_frames
local pieces -- of bodies still incomplete, by tag and parcel number
local bodies -- by the frame that completed each

function sluice.init()
	first_crc_frame, pieces, bodies = {}, {}, {}
	sealed_tags, sealed_frames = {}, {}
end

-- A cursor reads fields in a row, and adds each to a tree. A frame at fault unwinds to dissect().

local function require_that(condition, fault)
	if not condition then
		error({ fault = fault })
	end
end

local Cursor = {}
Cursor.__index = Cursor

local function cursor(tvb, stop, tree)
	return setmetatable({ tvb = tvb, at = 0, stop = stop, tree = tree }, Cursor)
end

function Cursor:left()
	return self.stop - self.at
end

function Cursor:peek(size)
	require_that(size <= self:left(), "cut short")
	return self.tvb(self.at, size)
end

-- Gives the field's item.
function Cursor:bytes(name, size)
	if size == 0 then
		return nil
	end
	local item = self.tree:add_le(fields[name], self:peek(size))
	self.at = self.at + size
	return item
end

-- Gives the value, which is inexact above 2^53, and the item.
function Cursor:number(name, size)
	local range = self:peek(size)
	local value = size == 8 and range:le_uint64():tonumber() or range:le_uint()
	return value, self:bytes(name, size)
end

function Cursor:credit(name)
	return self:number(name .. ".sends", 4), (self:number(name .. ".bytes", 4))
end

-- Run `read` with its fields under `item`, which then spans what it took.
function Cursor:under(item, read, ...)
	local tree, start = self.tree, self.at
	self.tree = item
	local result = read(self, ...)
	item:set_len(self.at - start)
	self.tree = tree
	return result
end

-- Handshakes

local function has_feature(tvb, feature)
	return bit.band(tvb(32, 1):uint(), feature) ~= 0
end

local function read_features(c)
	c.at = 32
	local _, item = c:number("features", 8)
	for _, name in ipairs(features) do
		item:add_le(fields["features." .. name], c.tvb(32, 2))
	end
end

-- All but the last `after` bytes are ciphertext, and its tag.
local function read_sealed(c, after)
	c:bytes("sealed", c:left() - MAC_BYTES - after)
	c:bytes("mac", MAC_BYTES)
end

local function read_other_address(c)
	local stop, version = c.at + ADDRESS_BYTES, c.tvb(c.at + 18, 2):le_uint()
	if version == 4 or version == 6 then
		c.tree:add(fields["other.ipv" .. version], c:peek(version == 4 and 4 or 16))
		c.at = c.at + 16
		c:number("other.port", 2)
	end
	c.at = stop
end

local function read_extensions(c)
	if has_feature(c.tvb, FEATURE_DEMAND) and c:left() >= 8 then
		c:credit("ceiling")
	end
	if has_feature(c.tvb, FEATURE_ROUTES) and c:left() >= ADDRESS_BYTES then
		read_other_address(c)
	end
end

local function read_traits(c, words)
	local traits = c:peek(1)
	for _, name in ipairs({ "lane", "high_priority", "port_may_close" }) do
		c.tree:add(fields[name], traits)
	end
	local lane = bit.band(traits:uint(), LANE_MASK)
	if lane ~= 0 then
		words[#words + 1] = "Lane=" .. lane
	end
end

local function read_offer(c, kind, words)
	local datagram = c:number("max_datagram", 2)
	c:number("first_number", 4)
	c:number("sender_id", 8)
	if kind == WELCOME then
		c:number("receiver_id", 8)
	end
	read_features(c)
	local message = c:number("max_message", 8)
	local sends, bytes = c:credit("opening")
	if kind == HELLO then
		c:bytes("cookie", 16)
	end
	c.at = 72
	c:number("jitter_ns", 4)
	c:number("ring_frames", 2)
	if has_feature(c.tvb, FEATURE_LANES) then
		read_traits(c, words)
	end
	c.at = 79
	c:bytes("greeting", (c:number("greeting.length", 1)))
	if has_feature(c.tvb, FEATURE_KEYS) and c:left() >= LEAST_NOISE_BYTES then
		words[#words + 1] = "(sealed)"
		c:number("key_id", 8)
		c:bytes("ephemeral", 32)
		read_sealed(c, kind == WELCOME and MAC_BYTES or 0)
		c:bytes("signature", c:left())
	else
		read_extensions(c)
	end
	require_that(datagram >= MIN_DATAGRAM_BYTES and message >= EAGER_BYTES and sends >= 1 and
		bytes >= 8 * math.ceil(MAX_BODY_BYTES / 8), "limits below the least allowed")
	require_that(sends <= WRAP / 4 and bytes <= WRAP / 4, "more credit than is allowed")
end

local function read_answer(c, kind)
	c.at = 24
	c:number("receiver_id", 8)
	if kind == RETRY then
		if has_feature(c.tvb, FEATURE_KEYS) then
			read_features(c)
			c:number("stale_stamp", 8)
		end
		c.at = 56
		c:bytes("cookie", 16)
		c.at = 76
		c:number("sibling_port", 2)
	else
		c.at = 72
		c:number("reason", 4)
		c.at = 78
		c:number("cause", 1)
	end
end

local function read_handshake(c, words)
	local kind = c:number("kind", 1)
	require_that(kinds[kind], "unknown kind of handshake")
	words[1] = kinds[kind]
	c:number("version", 1)

	local length = c.stop >= HANDSHAKE_BYTES and c.tvb(79, 1):uint() or 0
	require_that(length <= MAX_GREETING_BYTES, "too much data")
	local fixed = kind == RESET and RESET_BYTES or HANDSHAKE_BYTES
	require_that(c.stop >= length + fixed, "cut short")
	if kind == RESET or kind == QUERY then
		c.at = 16
		c:number("reset_tag", 8)
	elseif kind == HELLO or kind == WELCOME then
		return read_offer(c, kind, words)
	else
		read_answer(c, kind)
	end
	if kind == QUERY then
		c:number("key_id", 8)
	end
	c.at = fixed
	if length == SITE_BYTES and (kind == RETRY or kind == QUERY) then
		c:bytes("site", length)
	end
	c.at = fixed + length
	if c:left() == MAC_BYTES and kind ~= QUERY then
		words[2] = "(signed)"
		c:bytes("signature", MAC_BYTES)
	end
end

-- Parcels

local function read_label(c, form)
	if form == TAGGED then
		c:number("label.tag", 8)
	elseif form ~= PLAIN then
		c:number("label.key", 8)
		c:number("label.offset", 8)
		local flags = c:peek(1)
		c:number("label.notify", 1)
		if form == PUT and bit.band(flags:uint(), ATOMIC_MASK + FETCH_MASK) ~= 0 then
			c.tree:add(fields["label.atomic"], flags)
			c.tree:add(fields["label.fetch"], flags)
		end
	end
end

local function read_message(c, form)
	local head = c:peek(2)
	local length = head:le_uint() % 0x4000 - LABEL_BYTES[form]
	require_that(head:le_uint() < 0x8000 and length >= 0 and length <= EAGER_BYTES,
		"bad head of a message")
	c.tree:append_text(string.format(", %d bytes", length))
	c.tree:add_le(fields["message.has_imm"], head)
	c:bytes("message.length", 2)
	if head:le_uint() >= 0x4000 then
		c:number("imm", 8)
	end
	read_label(c, form)
	c:bytes("message.data", length)
end

local function read_body(c, form, count)
	local start = c.at
	require_that(form ~= PUT or count == 1, "several puts in a parcel")
	for _ = 1, count do
		c.at = c.at + (start - c.at) % 8
		c:under(c.tree:add(fields.message, c:peek(2)), read_message, form)
	end
	require_that(c:left() == 0, "bytes after the last message")
end

-- Resends may be cut anew, so pieces can overlap. Gives the body once it is whole.
local function reassemble(key, length, offset, piece)
	local known = pieces[key] or {}
	pieces[key] = known
	if #piece > #(known[offset] or "") then
		known[offset] = piece
	end

	local offsets, body = {}, ""
	for at in pairs(known) do
		offsets[#offsets + 1] = at
	end
	table.sort(offsets)
	for _, at in ipairs(offsets) do
		if at > #body then
			return nil
		end
		body = body .. known[at]:sub(#body - at + 1)
	end
	if #body < length then
		return nil
	end
	pieces[key] = nil
	return body
end

-- Records. Each reader starts after the type, and may give words for the summary.

local function read_parcel_head(c)
	local count = c:number("messages", 1)
	require_that(count > 0, "a parcel of no messages")
	return count, (c:number("parcel", 4))
end

local function read_count(c, name, most)
	local count = c:number(name, 1)
	require_that(count <= most, "too long a list")
	return count
end

local readers = {}

function readers.PAD(c)
	require_that(not c.doubtful or not c.tvb:raw(c.at - 1, c:left() + 1):find("[\1-\255]"),
		"unlikely")
	c:bytes("padding", c:left())
end

function readers.ACK(c)
	local top = c.tvb(12, 4):le_uint() - bit.band(c.tvb(16, 2):le_uint(), ACK_RUN_MASK)
	c:number("ack.congested", 4)
	for _ = 1, read_count(c, "ack.ranges", MAX_ACK_RANGES) do
		top = top - c:number("ack.skipped", 2)
		local count, item = c:number("ack.received", 2)
		item:append_text(string.format(" (%.0f to %.0f)", (top - count + 1) % WRAP, top % WRAP))
		top = top - count
	end
end

function readers.RETURN(c)
	c:credit("returned")
	c:credit("cap")
end

function readers.RECALL(c)
	c:credit("recall")
end

function readers.DEMAND(c)
	c:credit("demand")
end

function readers.CEILING(c)
	c:credit("ceiling")
end

function readers.PROOF(c)
	c:number("key_id", 8)
	c:bytes("mac", MAC_BYTES)
end

function readers.CHALLENGE(c)
	c:number("token", 8)
	for _, flag in ipairs(challenge_flags) do
		c.tree:add(fields["challenge." .. flag[1]], c:peek(1))
	end
	c.at = c.at + 1
end

function readers.RESPONSE(c)
	c:number("token", 8)
end

function readers.GRANT(c)
	for _ = 1, read_count(c, "grants", MAX_GRANTS) do
		c:number("grant", 4)
	end
end

function readers.CLOSE(c)
	local cause = c:number("cause", 1)
	c:number("reason", 4)
	return causes[cause]
end

function readers.PARCEL(c, form)
	local count, parcel = read_parcel_head(c)
	require_that(c:left() <= MAX_BODY_BYTES, "too long a body")
	read_body(c, form, count)
	return string.format("%.0f, %d message%s", parcel, count, count == 1 and "" or "s")
end

function readers.FRAGMENT(c, form, pinfo)
	local count, parcel = read_parcel_head(c)
	local length = c:number("length", 2)
	local offset = c:number("offset", 2)
	local size = c:left()
	require_that(size > 0 and length <= MAX_BODY_BYTES and offset + size <= length,
		"a fragment outside its body")
	if not pinfo.visited then
		local key = c.tvb:raw(0, TAG_BYTES) .. parcel .. ":" .. length
		bodies[pinfo.number] = reassemble(key, length, offset, c.tvb:raw(c.at, size))
	end
	c:bytes("data", size)
	if bodies[pinfo.number] then
		local body = ByteArray.new(bodies[pinfo.number], true):tvb("Parcel")
		read_body(cursor(body, length, c.tree), form, count)
	end
	return string.format("%.0f, %d bytes at %d of %d", parcel, size, offset, length)
end

function readers.ANNOUNCE(c, form)
	local parcel = c:number("parcel", 4)
	local length = c:number("length", 8)
	c:number("imm", 8)
	read_label(c, form)
	require_that(length >= LEAST_ANNOUNCED_BYTES[form], "a small message announced")
	require_that(form == PLAIN or length <= MAX_TRANSFER_BYTES, "too long a transfer")
	require_that(c:left() == 0, "bytes after an announcement")
	return string.format("%.0f, %.0f bytes", parcel, length)
end

function readers.BULK(c)
	local parcel = c:number("parcel", 4)
	local offset = c:number("offset", 8)
	local size = c:left()
	require_that(size > 0, "no data")
	require_that(not c.doubtful or offset <= MAX_TRANSFER_BYTES, "unlikely")
	c:bytes("data", size)
	return string.format("%.0f, %d bytes at %.0f", parcel, size, offset)
end

function readers.RESULT(c)
	local parcel = c:number("parcel", 4)
	local refused = c:number("refused", 1) ~= 0
	require_that(c:left() == 0, "bytes after a result")
	return string.format("%.0f, %s", parcel, refused and "refused" or "done")
end

function readers.REFERENCE(c)
	local parcel = c:number("parcel", 4)
	local offset = c:number("offset", 8)
	local size = c:number("reference.length", 4)
	c:number("reference.data", 8)
	c:number("reference.lease", 8)
	require_that(size > 0 and size <= MAX_REFERENCE_BYTES and offset <= MAX_TRANSFER_BYTES,
		"a reference out of range")
	require_that(c:left() == 0, "bytes after a reference")
	return string.format("%.0f, %.0f bytes at %.0f", parcel, size, offset)
end

local function read_record(c, name, is_load, pinfo)
	local form = bit.rshift(bit.band(c:peek(1):uint(), FORM_MASK), FORM_SHIFT)
	local read = readers[name:match("%S+$")]
	if is_load then
		c.tree:add(fields.prompt, c:peek(1))
		c.tree:add(fields.squeezed, c:peek(1))
	end
	c.at = c.at + 1
	local detail = read and read(c, form, pinfo)
	return detail and string.format("%s (%s)", name, detail) or name
end

local function read_frame(c, words, pinfo)
	words[1] = string.format("Packet=%.0f", (c:number("packet", 4)))
	words[2] = string.format("Ack=%.0f", (c:number("ack", 4)))
	c.tree:add_le(fields.no_eager, c:peek(2))
	c.tree:add_le(fields.unmatched_full, c:peek(2))
	c:number("ack.run", 2)
	local delay, item = c:number("ack.delay", 2)
	item:append_text(delay == ACK_DELAY_UNKNOWN and " (longer than can be said)" or
		string.format(" (%d ns)", delay * ACK_DELAY_UNIT_NS))
	c:credit("limit")

	local seen = {}
	while c:left() > 0 do
		local byte = c:peek(1):uint()
		local code = bit.band(byte, TYPE_MASK)
		local name, is_load = types[code], code > LAST_CONTROL
		require_that(name and (is_load or code == byte), "unknown type of record")
		require_that(not seen[name], "a record repeated")
		seen[name] = true
		words[#words + 1] =
			c:under(c.tree:add(fields.record, c:peek(1)), read_record, name, is_load, pinfo)
	end
end

-- The CRC

local crc_table = {}
for byte = 0, 255 do
	local crc = byte
	for _ = 1, 8 do
		crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) * 0x82f63b78)
	end
	crc_table[byte] = crc
end

local function ends_in_crc(tvb)
	local length = tvb:len() - CRC_BYTES
	if length < RESET_BYTES then
		return false
	end
	local text, crc = tvb:raw(0, length), -1
	for i = 1, length do
		crc = bit.bxor(bit.rshift(crc, 8), crc_table[bit.band(bit.bxor(crc, text:byte(i)), 0xff)])
	end
	return bit.bnot(crc) % WRAP == tvb(length, CRC_BYTES):le_uint()
end

local function is_handshake(tvb)
	return tvb:raw(0, TAG_BYTES) == string.rep("\0", TAG_BYTES)
end

local function path_of(pinfo)
	local ends = { tostring(pinfo.src) .. ":" .. pinfo.src_port,
		tostring(pinfo.dst) .. ":" .. pinfo.dst_port }
	table.sort(ends)
	return table.concat(ends, " ")
end

-- A tree that keeps nothing, for a trial.
local nowhere = setmetatable({}, { __index = function(self)
	return function() return self end
end })

-- Ciphertext passes for records about once in two thousand times.
local function reads_as_clear(tvb)
	local c = cursor(tvb, tvb:len(), nowhere)
	c.at, c.doubtful = TAG_BYTES, true
	return (pcall(read_frame, c, {}, { visited = true, number = 0 }))
end

-- Whether the handshake's own fields end where a CRC would start. A private link has none.
local function leaves_room_for_crc(tvb)
	local c = cursor(tvb, tvb:len() - CRC_BYTES, nowhere)
	c.at = TAG_BYTES
	return pcall(read_handshake, c, {}) and c:left() == 0 and
		not (c.stop >= HANDSHAKE_BYTES and has_feature(tvb, FEATURE_PRIVATE))
end

-- Nothing in a frame says whether it has a CRC. After one good one, all with that tag must. One
-- pair of addresses may have frames of both sorts, by shared memory and by the network, so there
-- an earlier CRC counts only for a frame that seems to have one.
local function expects_crc(tvb, pinfo, good)
	if sluice.prefs.crc ~= CRC_AUTO then
		return sluice.prefs.crc == CRC_PRESENT
	elseif tvb:len() < TAG_BYTES + CRC_BYTES then
		return false
	end
	local path, tag = path_of(pinfo), tvb:raw(0, TAG_BYTES)
	local function had_crc(key)
		first_crc_frame[key] = first_crc_frame[key] or good and pinfo.number or nil
		return pinfo.number >= (first_crc_frame[key] or math.huge)
	end
	local on_path = had_crc(path)
	if is_handshake(tvb) then
		return good or on_path and leaves_room_for_crc(tvb)
	end
	return had_crc(tag) or on_path and not reads_as_clear(tvb)
end

-- Sealed packets. Nothing in one says that it is, either.

-- A WELCOME gives both tags. Keys without a CRC settle nothing: on shm, packets stay clear.
local function note_handshake(tvb, good)
	if tvb:len() < HANDSHAKE_BYTES or tvb(8, 1):uint() ~= WELCOME then
		return
	end
	local keyed = has_feature(tvb, FEATURE_KEYS)
	local ids = { tvb(16, 8):le_uint64(), tvb(24, 8):le_uint64() }
	for i = 1, 2 do
		local tag = (ids[i] + ids[3 - i]:lshift(INDEX_BITS)):encode(true)
		if sealed_tags[tag] == nil and (good or not keyed) then
			sealed_tags[tag] = keyed
		end
	end
end

local function judge_packet(tvb, good)
	local tag = tvb:raw(0, TAG_BYTES)
	if good then
		sealed_tags[tag] = false
	elseif sealed_tags[tag] == nil and tvb:len() == tvb:reported_len() then
		sealed_tags[tag] = tvb:len() >= LEAST_SEALED_BYTES and not reads_as_clear(tvb)
	end
	return sealed_tags[tag] and tvb:reported_len() >= LEAST_SEALED_BYTES or false
end

local function is_sealed(tvb, pinfo, good)
	if tvb:len() < TAG_BYTES or not sluice.prefs.guess_sealed then
		return false
	elseif is_handshake(tvb) then
		note_handshake(tvb, good)
	elseif sealed_frames[pinfo.number] == nil then
		sealed_frames[pinfo.number] = judge_packet(tvb, good)
	end
	return sealed_frames[pinfo.number]
end

-- Entry points

local function read_datagram(c, words, pinfo, sealed)
	c:number("tag", TAG_BYTES)
	if sealed then
		words[1] = string.format("Packet=%.0f Sealed (%d bytes)", c:number("packet", 4),
			c.tvb:reported_len())
		require_that(c.stop == c.tvb:reported_len(), "cut short")
		read_sealed(c, 0)
	elseif is_handshake(c.tvb) then
		read_handshake(c, words)
	else
		read_frame(c, words, pinfo)
	end
end

local function dissect(tvb, pinfo, root)
	local tree = root:add(sluice, tvb())
	local whole = tvb:len() == tvb:reported_len()
	local good = whole and ends_in_crc(tvb)
	local sealed = is_sealed(tvb, pinfo, good)
	local has_crc = whole and not sealed and tvb:len() >= CRC_BYTES and
		expects_crc(tvb, pinfo, good)
	local stop = tvb:len() - (has_crc and CRC_BYTES or 0)
	local words = {}
	local ok, failure = pcall(read_datagram, cursor(tvb, stop, tree), words, pinfo, sealed)

	if not ok and type(failure) ~= "table" then
		error(failure, 0)
	elseif not whole then
		words[#words + 1] = "[not captured whole]"
	elseif not ok then
		tree:add_proto_expert_info(invalid, "Malformed frame: " .. failure.fault)
		words[#words + 1] = "[" .. failure.fault .. "]"
	end
	if has_crc then
		local item = tree:add_le(fields.crc, tvb(stop, CRC_BYTES))
		if not good then
			item:add_proto_expert_info(bad_crc)
			words[#words + 1] = "[bad CRC]"
		end
	end
	pinfo.cols.protocol = "Sluice"
	pinfo.cols.info = string.format("%d → %d %s", pinfo.src_port, pinfo.dst_port,
		table.concat(words, " "))
	return tvb:len()
end

sluice.dissector = dissect

local marks = { { Field.new("ip.id"), Field.new("ip.ttl") },
	{ Field.new("ipv6.flow"), Field.new("ipv6.hlim") } }

local function made_by_capture()
	for _, mark in ipairs(marks) do
		local id, ttl = mark[1](), mark[2]()
		if id and ttl and id.value == CAPTURE_ID and ttl.value == CAPTURE_TTL then
			return true
		end
	end
	return false
end

-- Sluice has no port of its own. One frame that is surely ours claims its whole conversation.
local function recognise(tvb, pinfo, root)
	local opens = tvb:len() >= HANDSHAKE_BYTES and is_handshake(tvb) and
		kinds[tvb(8, 1):uint()] and tvb(9, 1):uint() == 1
	local known = tvb:len() >= TAG_BYTES and sealed_tags[tvb:raw(0, TAG_BYTES)] ~= nil
	if not (opens or known or made_by_capture() or ends_in_crc(tvb)) then
		return false
	end
	pinfo.conversation = sluice
	dissect(tvb, pinfo, root)
	return true
end

sluice:register_heuristic("udp", recognise)
DissectorTable.get("udp.port"):add_for_decode_as(sluice)
