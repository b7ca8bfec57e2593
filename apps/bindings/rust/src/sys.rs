// SPDX-License-Identifier: BSD-3-Clause
//! The C interface, under its own names: what the crate stands on, tagged messages and remote
//! memory. `sluice.h` is its reference, and a test holds each item here to that.
//!
//! A union of `sluice_event` has the name of its first member. Handles are plain `u64`.
#![allow(missing_docs, non_camel_case_types)]

use std::os::raw::{c_char, c_int, c_void};

pub const SLUICE_FOREVER: u64 = u64::MAX;
pub const SLUICE_ANY_PEER: u64 = u64::MAX;
pub const SLUICE_FEED_PRESENT: u64 = 0;
pub const SLUICE_ADDRESS_MAX: usize = 80;
pub const SLUICE_IDENTITY_MAX: usize = 64;

pub const SLUICE_PROGRESS_THREAD: u32 = 1 << 10;
pub const SLUICE_ACCEPT_ALL: u32 = 1 << 13;
pub const SLUICE_PREFAULT: u32 = 1 << 14;
pub const SLUICE_PATIENT: u32 = 1 << 20;
pub const SLUICE_FAIL_FAST: u32 = 1 << 16;
pub const SLUICE_RECONNECT: u32 = 1 << 17;
pub const SLUICE_ABORT: u32 = 1 << 8;
pub const SLUICE_MORE: u32 = 1 << 0;
pub const SLUICE_QUEUE: u32 = 1 << 1;
pub const SLUICE_COMPLETION: u32 = 1 << 2;
pub const SLUICE_NO_PACK: u32 = 1 << 3;
pub const SLUICE_COPY: u32 = 1 << 15;
pub const SLUICE_LATEST: u32 = 1 << 18;
pub const SLUICE_CLAIM: u32 = 1 << 4;
pub const SLUICE_REMOTE_READ: u32 = 1 << 0;
pub const SLUICE_REMOTE_WRITE: u32 = 1 << 1;
pub const SLUICE_NOTIFY: u32 = 1 << 5;
pub const SLUICE_FETCH: u32 = 1 << 19;
pub const SLUICE_EAGER: u32 = 1 << 21;
pub const SLUICE_BUFFERED: u32 = 1 << 22;

pub const SLUICE_PRIORITY_NORMAL: u32 = 0;
pub const SLUICE_PRIORITY_HIGH: u32 = 1;

pub const SLUICE_OP_INJECT: u32 = 0;
pub const SLUICE_OP_SEND: u32 = 1;
pub const SLUICE_OP_RESERVE: u32 = 2;
pub const SLUICE_OP_TAGGED: u32 = 3;
pub const SLUICE_OP_PUT: u32 = 4;
pub const SLUICE_OP_GET: u32 = 5;
pub const SLUICE_OP_COPY: u32 = 6;
pub const SLUICE_OP_CALL: u32 = 7;
pub const SLUICE_OP_REPLY: u32 = 8;
pub const SLUICE_OP_ATOMIC: u32 = 9;

pub const SLUICE_ATOMIC_ADD: u32 = 1;
pub const SLUICE_ATOMIC_AND: u32 = 2;
pub const SLUICE_ATOMIC_OR: u32 = 3;
pub const SLUICE_ATOMIC_XOR: u32 = 4;
pub const SLUICE_ATOMIC_SWAP: u32 = 5;
pub const SLUICE_ATOMIC_COMPARE_SWAP: u32 = 6;
pub const SLUICE_ATOMIC_LOAD: u32 = 7;
pub const SLUICE_ATOMIC_MIN: u32 = 8;
pub const SLUICE_ATOMIC_MAX: u32 = 9;
pub const SLUICE_ATOMIC_SIGNED_MIN: u32 = 10;
pub const SLUICE_ATOMIC_SIGNED_MAX: u32 = 11;
pub const SLUICE_ATOMIC_LOGICAL_AND: u32 = 12;
pub const SLUICE_ATOMIC_LOGICAL_OR: u32 = 13;
pub const SLUICE_ATOMIC_LOGICAL_XOR: u32 = 14;

pub const SLUICE_EVENT_MESSAGE: u32 = 1;
pub const SLUICE_EVENT_SENT: u32 = 2;
pub const SLUICE_EVENT_CONNECTED: u32 = 3;
pub const SLUICE_EVENT_INCOMING: u32 = 4;
pub const SLUICE_EVENT_DISCONNECTED: u32 = 5;
pub const SLUICE_EVENT_CREDITS: u32 = 6;
pub const SLUICE_EVENT_WAKE: u32 = 7;
pub const SLUICE_EVENT_RECEIVED: u32 = 8;
pub const SLUICE_EVENT_PUT_DONE: u32 = 9;
pub const SLUICE_EVENT_GET_DONE: u32 = 10;
pub const SLUICE_EVENT_REMOTE_PUT: u32 = 11;
pub const SLUICE_EVENT_REMOTE_GET: u32 = 12;
pub const SLUICE_EVENT_CALL: u32 = 13;
pub const SLUICE_EVENT_REPLY: u32 = 14;
pub const SLUICE_EVENT_LOST: u32 = 15;
pub const SLUICE_EVENT_FEED_ITEM: u32 = 16;
pub const SLUICE_EVENT_FEED_GAP: u32 = 17;
pub const SLUICE_EVENT_FEED_END: u32 = 18;
pub const SLUICE_EVENT_FEED_JOINED: u32 = 19;
pub const SLUICE_EVENT_FEED_ROOM: u32 = 20;
pub const SLUICE_EVENT_ATOMIC_DONE: u32 = 21;
pub const SLUICE_EVENT_REMOTE_ATOMIC: u32 = 22;

/// Only ever behind a pointer.
pub type sluice_endpoint = c_void;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct iovec {
    pub iov_base: *mut c_void,
    pub iov_len: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct sluice_cost {
    pub sends: u32,
    pub bytes: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sluice_options {
    pub size: u32,
    pub max_peers: u32,
    pub device: *const c_char,
    pub address: *const c_char,
    pub peer_timeout_ns: u64,
    pub max_message_bytes: u64,
    pub bulk_bytes: u64,
    pub pool: sluice_cost,
    pub receive_cap: sluice_cost,
    pub backlog: sluice_cost,
    pub spin_ns: u64,
    pub flags: u32,
    pub progress_cpu: u32,
    pub max_unmatched: u32,
    pub unmatched_bytes: u32,
    pub max_receives: u32,
    pub max_regions: u32,
    pub key_file: *const c_char,
    pub max_calls: u32,
    pub eager_bytes: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sluice_error {
    pub text: [c_char; 512],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sluice_connect_options {
    pub size: u32,
    pub data_len: u32,
    pub data: *const c_void,
    pub user: *mut c_void,
    pub timeout_ns: u64,
    pub send_cap: sluice_cost,
    pub identity: *const c_char,
    pub flags: u32,
    pub lane: u16,
    pub priority: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_credits {
    pub sends: u32,
    pub bytes: u32,
    pub limit: u32,
    pub backlog: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_feed_options {
    pub size: u32,
    pub max_keys: u32,
    pub history: sluice_cost,
    pub first_sequence: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sluice_match {
    pub peer: u64,
    pub user: *mut c_void,
    pub tag: u64,
    pub imm: u64,
    pub len: u64,
    pub claim: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sluice_event {
    pub r#type: u32,
    pub status: i32,
    pub peer: u64,
    pub user: *mut c_void,
    pub data: *const c_void,
    pub len: usize,
    pub imm: u64,
    pub message: u64,
    pub reason: u32,
    pub reserved: u32,
    pub tag: u64,
    pub message_len: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_traffic {
    pub messages_sent: u64,
    pub messages_received: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub frames_sent: u64,
    pub frames_received: u64,
    pub data_frames_sent: u64,
    pub bare_acks_sent: u64,
    pub retransmits: u64,
    pub probes_sent: u64,
    pub refusals: u64,
    pub blocked_ns: [u64; 5],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_stats {
    pub size: u32,
    pub peers: u32,
    pub traffic: sluice_traffic,
    pub polls: u64,
    pub peers_opened: u64,
    pub peers_failed: u64,
    pub resets_sent: u64,
    pub transmit_stalls: u64,
    pub drop_checksum: u64,
    pub drop_malformed: u64,
    pub drop_unknown_peer: u64,
    pub drop_duplicate: u64,
    pub drop_handshake: u64,
    pub drop_violation: u64,
    pub drop_scattered: u64,
    pub drop_foreign: u64,
    pub drop_device_rx: u64,
    pub drop_device_tx: u64,
    pub unmatched: u64,
    pub unmatched_bytes: u64,
    pub unmatched_overflows: u64,
    pub match_steps: u64,
    pub accesses_refused: u64,
    pub drop_forged: u64,
    pub drop_key: u64,
    pub reroutes: u64,
    pub moves: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_peer_stats {
    pub size: u32,
    pub datagram_bytes: u32,
    pub traffic: sluice_traffic,
    pub rtt_ns: u64,
    pub min_rtt_ns: u64,
    pub window_bytes: u64,
    pub in_flight_bytes: u64,
    pub max_message_bytes: u64,
    pub granted: sluice_cost,
    pub window: sluice_cost,
    pub unconsumed: sluice_cost,
    pub silent_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_atomic {
    pub op: u32,
    pub width: u32,
    pub operand: u64,
    pub compare: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct sluice_accesses {
    pub reads: u64,
    pub writes: u64,
    pub updates: u64,
}

#[rustfmt::skip]
extern "C" {
    #[link_name = "sluice_open_2"]
    pub fn sluice_open(options: *const sluice_options, ep: *mut *mut sluice_endpoint,
        error: *mut sluice_error) -> c_int;
    pub fn sluice_close(ep: *mut sluice_endpoint, linger_ns: u64) -> c_int;
    pub fn sluice_address(ep: *const sluice_endpoint, text: *mut c_char, len: usize) -> c_int;
    #[link_name = "sluice_connect_2"]
    pub fn sluice_connect(ep: *mut sluice_endpoint, address: *const c_char,
        options: *const sluice_connect_options, peer: *mut u64) -> c_int;
    pub fn sluice_disconnect(ep: *mut sluice_endpoint, peer: u64, reason: u32, flags: u32) -> c_int;
    pub fn sluice_peer_address(ep: *const sluice_endpoint, peer: u64, text: *mut c_char,
        len: usize) -> c_int;
    pub fn sluice_peer_identity(ep: *const sluice_endpoint, peer: u64, name: *mut c_char,
        len: usize) -> c_int;
    pub fn sluice_peer_set_timeout(ep: *mut sluice_endpoint, peer: u64, timeout_ns: u64) -> c_int;
    pub fn sluice_credits(ep: *mut sluice_endpoint, peer: u64,
        credits: *mut sluice_credits) -> c_int;
    pub fn sluice_cost(ep: *const sluice_endpoint, op: u32, len: usize,
        cost: *mut sluice_cost) -> c_int;
    pub fn sluice_notify_credits(ep: *mut sluice_endpoint, peer: u64, cost: sluice_cost) -> c_int;
    pub fn sluice_inject(ep: *mut sluice_endpoint, peer: u64, buf: *const c_void, len: usize,
        imm: u64, flags: u32) -> c_int;
    pub fn sluice_send(ep: *mut sluice_endpoint, peer: u64, iov: *const iovec, iov_count: usize,
        imm: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_cancel(ep: *mut sluice_endpoint, peer: u64, context: *mut c_void) -> c_int;
    pub fn sluice_flush(ep: *mut sluice_endpoint) -> c_int;
    pub fn sluice_call(ep: *mut sluice_endpoint, peer: u64, iov: *const iovec, iov_count: usize,
        imm: u64, timeout_ns: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_reply(ep: *mut sluice_endpoint, peer: u64, call: u64, iov: *const iovec,
        iov_count: usize, imm: u64, flags: u32) -> c_int;
    pub fn sluice_feed_open(ep: *mut sluice_endpoint, feed: u32,
        options: *const sluice_feed_options) -> c_int;
    pub fn sluice_feed_close(ep: *mut sluice_endpoint, feed: u32) -> c_int;
    pub fn sluice_feed_publish(ep: *mut sluice_endpoint, feed: u32, buf: *const c_void, len: usize,
        key: u64, flags: u32) -> c_int;
    pub fn sluice_feed_wait_for(ep: *mut sluice_endpoint, feed: u32, peer: u64) -> c_int;
    pub fn sluice_feed_subscribe(ep: *mut sluice_endpoint, peer: u64, feed: u32, sequence: u64,
        flags: u32) -> c_int;
    pub fn sluice_feed_unsubscribe(ep: *mut sluice_endpoint, peer: u64, feed: u32) -> c_int;
    pub fn sluice_send_tagged(ep: *mut sluice_endpoint, peer: u64, iov: *const iovec,
        iov_count: usize, tag: u64, imm: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_recv(ep: *mut sluice_endpoint, peer: u64, iov: *const iovec, iov_count: usize,
        tag: u64, ignore: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_probe(ep: *mut sluice_endpoint, peer: u64, tag: u64, ignore: u64,
        r#match: *mut sluice_match, flags: u32) -> c_int;
    pub fn sluice_recv_claimed(ep: *mut sluice_endpoint, claim: u64, iov: *const iovec,
        iov_count: usize, context: *mut c_void) -> c_int;
    pub fn sluice_register(ep: *mut sluice_endpoint, base: *mut c_void, len: usize, rights: u32,
        context: *mut c_void, key: *mut u64) -> c_int;
    pub fn sluice_register_for(ep: *mut sluice_endpoint, peer: u64, base: *mut c_void, len: usize,
        rights: u32, context: *mut c_void, key: *mut u64) -> c_int;
    pub fn sluice_register_as(ep: *mut sluice_endpoint, base: *mut c_void, len: usize, rights: u32,
        context: *mut c_void, key: u64) -> c_int;
    pub fn sluice_accesses(ep: *mut sluice_endpoint, key: *const u64,
        accesses: *mut sluice_accesses) -> c_int;
    pub fn sluice_deregister(ep: *mut sluice_endpoint, key: u64) -> c_int;
    pub fn sluice_put(ep: *mut sluice_endpoint, peer: u64, iov: *const iovec, iov_count: usize,
        key: u64, offset: u64, imm: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_get(ep: *mut sluice_endpoint, peer: u64, iov: *const iovec, iov_count: usize,
        key: u64, offset: u64, imm: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_atomic(ep: *mut sluice_endpoint, peer: u64, atomic: *const sluice_atomic,
        key: u64, offset: u64, imm: u64, context: *mut c_void, flags: u32) -> c_int;
    pub fn sluice_poll(ep: *mut sluice_endpoint, events: *mut sluice_event, max: usize) -> c_int;
    pub fn sluice_hold(ep: *mut sluice_endpoint, message: u64) -> c_int;
    pub fn sluice_release(ep: *mut sluice_endpoint, message: u64) -> c_int;
    pub fn sluice_dispatch(ep: *mut sluice_endpoint, event: *const sluice_event) -> c_int;
    pub fn sluice_take(ep: *mut sluice_endpoint, event: *mut sluice_event,
        timeout_ns: u64) -> c_int;
    pub fn sluice_post(ep: *mut sluice_endpoint, peer: u64, call: u64, iov: *const iovec,
        iov_count: usize, imm: u64, timeout_ns: u64) -> c_int;
    pub fn sluice_post_release(ep: *mut sluice_endpoint, message: u64) -> c_int;
    pub fn sluice_wait(ep: *mut sluice_endpoint, events: *mut sluice_event, max: usize,
        timeout_ns: u64) -> c_int;
    pub fn sluice_fd(ep: *const sluice_endpoint) -> c_int;
    pub fn sluice_arm(ep: *mut sluice_endpoint) -> c_int;
    pub fn sluice_wake(ep: *mut sluice_endpoint) -> c_int;
    pub fn sluice_stats(ep: *mut sluice_endpoint, stats: *mut sluice_stats) -> c_int;
    pub fn sluice_peer_stats(ep: *mut sluice_endpoint, peer: u64,
        stats: *mut sluice_peer_stats) -> c_int;
}
