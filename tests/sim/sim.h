/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A deterministic world for real endpoints: only the driver, the network and the clock are made
 * up. Hosts are numbered from zero. Time moves in sim_run_*() and sim_close(), from one arrival or
 * deadline to the next, so idle hosts and long timeouts cost nothing. It also moves inside the poll
 * of a host whose CPU is given a cost, while the rest of the world runs on.
 *
 * Whatever goes wrong in here, such as a leak or a damaged message, fails the running Check test.
 */
#ifndef SLUICE_TESTS_SIM_SIM_H
#define SLUICE_TESTS_SIM_SIM_H

#include "core/embed.h"
#include "proto/seal/session.h"

#define SIM_US UINT64_C(1000)
#define SIM_MS (1000 * SIM_US)
#define SIM_S  (1000 * SIM_MS)

#define SIM_START_NS SIM_S

/* The default link's delay, and its round trip with time for the polls at both ends. */
#define SIM_DELAY_NS (5 * SIM_US)
#define SIM_RTT_NS   (2 * SIM_DELAY_NS + 2 * SIM_POLL_NS)
/* The least time between two automatic polls of one host. */
#define SIM_POLL_NS SIM_US

/* What a frame takes on the wire beside its datagram: UDP, IP, Ethernet, preamble and gap. */
#define SIM_FRAMING_BYTES 66

enum {
	SIM_A,
	SIM_B,
	SIM_C,
	SIM_D
};

struct sim;

/* Like ck_assert_msg(), but free when it holds, and the failure names the time and the replay. */
#define SIM_CHECK(s, condition, ...) ((condition) ? (void)0 : sim_fail(s, __VA_ARGS__))
_Noreturn void sim_fail(const struct sim *s, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* ---- The world. In all these structs a zero field means the default. ---- */

/* One direction between two hosts. Chances run from 0 to 1, for each frame. */
struct sim_link {
	uint64_t delay_ns;  /* default SIM_DELAY_NS; a change is a new route */
	uint64_t jitter_ns; /* each frame takes up to this much more, but overtakes none */
	uint64_t batch_ns;  /* frames arrive only at multiples of this, as compressed acks do */
	double loss;
	double duplication;
	double corruption;	 /* one flipped bit; never on a memory link */
	double reordering;	 /* delayed by up to reorder_ns more */
	uint64_t reorder_ns;	 /* default four times the delay */
	uint16_t datagram_bytes; /* larger frames vanish; default no limit */
	bool silent_mtu;	 /* ... and the sender's route does not learn why */
	bool drops_ecn;		 /* only frames with ECN_NONE pass */
	bool down;
};

struct sim_config {
	uint64_t seed;
	struct sim_link link;  /* wherever sim_link() has not been used */
	bool memory_link;      /* so frames carry no checksum */
	uint32_t first_number; /* where connections' counters start; default random */
	bool separate_rails;   /* frames pass only between first devices, or between second ones */
	bool private_link;     /* as in struct driver */
	const char *keys;      /* every host's; default none, or one if $SLUICE_SIM_SEALED is set */
	const char *replay;    /* a command that each failure prints */
};

/* A thread that shares its CPU. Each slice takes from half of its figure to one and a half. */
struct sim_slices {
	uint64_t run_ns;
	uint64_t away_ns; /* default never away */
};

/* The addresses of a host. */
enum sim_face {
	SIM_FIRST_NIC,
	SIM_ALIAS, /* on the first device too, which sends from it only when asked to */
	SIM_SECOND_NIC,
	SIM_NAT,
	SIM_OTHER_NAT,
};

/* A host's device. */
struct sim_port {
	uint16_t datagram_bytes;  /* default 1472; fixed once open */
	uint16_t rx_slots;	  /* default 1024; fixed once open; further arrivals are dropped */
	unsigned int tx_slots;	  /* frames sent and not yet freed; default no limit */
	unsigned int tx_buffers;  /* the same, plus buffers lent to the engine; default no limit */
	uint64_t free_delay_ns;	  /* how long a sent frame keeps its slot and its buffer */
	double short_transmit;	  /* the chance that a burst is cut to 0 to n-1 frames */
	bool stalled;		  /* takes nothing */
	bool times_arrivals;	  /* as in struct driver; fixed once open */
	uint32_t jitter_ns;	  /* likewise; it delays nothing */
	bool is_sibling;	  /* it has the address of the host before it, and the next port */
	bool lacks_spare_ports;	  /* likewise */
	bool has_twin;		  /* likewise; the host has a second device, at SIM_SECOND_NIC */
	bool behind_nat;	  /* likewise; others see it at SIM_NAT, and cannot call it */
	bool port_may_close;	  /* likewise; as in struct driver */
	bool reads_peers;	  /* likewise; only on a memory link */
	bool may_not_read;	  /* its kernel forbids that */
	bool refuses;		  /* while the host is closed, each frame draws sim_refuse() */
	bool firewalled;	  /* nothing from a spare port gets in */
	bool mute;		  /* what it sends vanishes, */
	bool deaf;		  /* or what is sent to it */
	struct sim_slices daemon; /* frames sent while it is away wait, and raise tx_waited_ns */
};

/* A host's CPU. Time passes in a poll at each edge: on the way into a burst, and out of it. */
struct sim_cpu {
	uint64_t call_ns;    /* at every edge */
	double stall_chance; /* that up to stall_ns passes too */
	uint64_t stall_ns;
	/* These two put off automatic polls, while frames wait in the ring. */
	struct sim_slices slices;
	uint64_t wake_ns; /* it sleeps when idle, and takes about this long to wake */
};

/* Gets the events of each automatic poll, even if there are none. May not let time pass. */
typedef void sim_handler_fn(struct sim *s, unsigned int host, const struct sluice_event *events,
			    size_t count, void *arg);

enum sim_mode {
	SIM_AUTO,     /* polled on each arrival and deadline */
	SIM_PROGRESS, /* the same with no room for events: alive, but it consumes nothing */
	SIM_MANUAL,   /* polled only by the test; this is also a paused process */
};

struct sim_host_config {
	/* Defaults are Sluice's, but for max_peers (16) and max_message_bytes (1 MiB). */
	struct sluice_options options;
	struct sim_port port;
	struct sim_cpu cpu;
	const char *keys;    /* in place of the world's; empty for none */
	uint64_t features;   /* that its handshakes offer */
	bool seems_busy;     /* as if it had many more peers, so that it asks for lazy acks */
	size_t memory_bytes; /* for messages, beyond which its kernel refuses; zero for no limit */
	enum sim_mode mode;
	sim_handler_fn *handler; /* default sim_record() */
	void *arg;
	unsigned int batch; /* events in one poll; default and at most 64 */
};

/* A null config means all defaults, here and below. */
struct sim *sim_create(const struct sim_config *config);
/* Abort every peer, release what sim_record() held, and fail if anything has leaked. */
void sim_destroy(struct sim *s);

unsigned int sim_add_host(struct sim *s, const struct sim_host_config *config);
/* For calls of sluice.h, but sluice_close(). Null while the host is closed. */
struct sluice_endpoint *sim_ep(struct sim *s, unsigned int host);
const char *sim_address(const struct sim *s, unsigned int host);
/* Another of its addresses. The text lasts until the next call. */
const char *sim_address_at(const struct sim *s, unsigned int host, enum sim_face face);
/* The host at the other end of @host's @peer. */
unsigned int sim_host_of(struct sim *s, unsigned int host, sluice_peer_t peer);

void sim_set_mode(struct sim *s, unsigned int host, enum sim_mode mode);
void sim_set_handler(struct sim *s, unsigned int host, sim_handler_fn *handler, void *arg);
/* Poll @host once now, in any mode, and call its handler. Returns the count of events. */
size_t sim_poll(struct sim *s, unsigned int host);

/* The text of a key with a @name, whose bytes repeat one hexadecimal @digit. Both are strings. */
#define SIM_KEY(name, digit) name " " SIM_8_TIMES(SIM_8_TIMES(digit)) "\n"
#define SIM_8_TIMES(text)    text text text text text text text text

/* Whether hosts have keys by default. */
bool sim_is_sealed(const struct sim *s);
/* The address of @host, as handshakes with keys say it. There need be no such host. */
struct site sim_site(const struct sim *s, unsigned int host);
/* Rewrite the key file of @host, and return what sluice_reload_keys() does, if it is open. */
int sim_set_keys(struct sim *s, unsigned int host, const char *text);
/* Whether a rotation may go on: all hosts are open, and no handshake or proof is under way. */
bool sim_keys_have_settled(const struct sim *s);

/*
 * Leave packet numbers unused, so that @peer has only @left more before its next key. To the other
 * side they are lost. False if it is not open and sealed, or has yet to hear of the last such gap.
 */
bool sim_skip_to_rekey(struct sim *s, unsigned int host, sluice_peer_t peer, uint64_t left);

/* sluice_close(), while the rest of the world runs. */
int sim_close(struct sim *s, unsigned int host, uint64_t linger_ns);
/* End @host without a frame. */
void sim_kill(struct sim *s, unsigned int host);
/* Kill @host if it is open, and open a new endpoint with the same address and config. */
void sim_restart(struct sim *s, unsigned int host);

/* ---- Time and chance ---- */

uint64_t sim_now(const struct sim *s);
void sim_run_for(struct sim *s, uint64_t duration_ns);
/* Run to the next thing that happens. False, with the clock at @limit_ns, if none does by then. */
bool sim_step(struct sim *s, uint64_t limit_ns);

/* Run until @condition holds, and fail if that takes more than @timeout_ns. */
#define SIM_RUN_UNTIL(s, condition, timeout_ns)                                                    \
	for (const uint64_t limit_ns_ = sim_now(s) + (timeout_ns); !(condition);)                  \
	SIM_CHECK(s, sim_step(s, limit_ns_), "%s:%d: never saw %s", __FILE__, __LINE__, #condition)

/* A number below @bound, from the seed. */
uint64_t sim_random(struct sim *s, uint64_t bound);
bool sim_chance(struct sim *s, double chance);

/* ---- Faults. The pointers stay good, and what they point to may be changed at any time. ---- */

struct sim_link *sim_default_link(struct sim *s);
/* The link from @from to @to, which from now on is its own copy of the default. */
struct sim_link *sim_link(struct sim *s, unsigned int from, unsigned int to);
struct sim_port *sim_port(struct sim *s, unsigned int host);
struct sim_port *sim_twin(struct sim *s, unsigned int host);
/* Have the NAT in front of @host forget its ports, and go on with others: @elsewhere or not. */
void sim_rebind(struct sim *s, unsigned int host, bool elsewhere);
struct sim_cpu *sim_cpu(struct sim *s, unsigned int host);
/* Stall @host once inside a poll, after it has passed @edges more edges. */
void sim_stall(struct sim *s, unsigned int host, unsigned int edges, uint64_t stall_ns);
/* Set `down` both ways. */
void sim_partition(struct sim *s, unsigned int a, unsigned int b, bool down);
/* Clear every fault and policer, and stop competing flows. Delays, rates and ring sizes stay. */
void sim_heal(struct sim *s);
/* Lose one more of the next frames from @from to @to. */
void sim_drop_next(struct sim *s, unsigned int from, unsigned int to);

/* One end of a frame's way. All zero is the host's usual address. */
struct sim_end {
	uint16_t face;	/* enum sim_face */
	uint16_t shift; /* of the port: a spare one, or what a NAT made of it */
};

struct sim_frame {
	unsigned int from;
	unsigned int to;
	uint8_t *data; /* exactly len_bytes of heap, so that ASan sees an overrun */
	uint16_t len_bytes;
	uint8_t ecn;
	struct sim_end source;
	struct sim_end destination;
};

enum sim_verdict {
	SIM_PASS,
	SIM_DROP,
	SIM_HOLD, /* the filter now owns the frame */
};

/* Sees, and may alter, each frame as it leaves its port, before the link's faults. */
typedef enum sim_verdict sim_filter_fn(struct sim *s, struct sim_frame *frame, void *arg);
void sim_set_filter(struct sim *s, sim_filter_fn *filter, void *arg);

/* The caller owns a new frame until it releases or frees it, or else sim_destroy() frees it. */
struct sim_frame *sim_frame_new(struct sim *s, unsigned int from, unsigned int to, const void *data,
				size_t len_bytes);
struct sim_frame *sim_frame_copy(struct sim *s, const struct sim_frame *frame);
void sim_frame_free(struct sim *s, struct sim_frame *frame);
/* Have @frame arrive after @delay_ns, past the filter and all faults. This injects raw frames. */
void sim_release(struct sim *s, struct sim_frame *frame, uint64_t delay_ns);
/* Tell the sender of @frame that its port is closed, past all that waits in the sender's ring. */
void sim_refuse(struct sim *s, const struct sim_frame *frame, size_t quote_bytes);

/* ---- An attacker on the path, who has no key ---- */

/* The kinds of frame are this one and those of enum handshake_kind. */
#define SIM_PACKET 0
#define SIM_KINDS  (HANDSHAKE_QUERY + 1)

unsigned int sim_frame_kind(const struct sim_frame *frame);
/* What a handshake frame says in the clear. False if it is none. */
bool sim_frame_read(const struct sim *s, const struct sim_frame *frame, struct handshake *hs);
/* If it is a handshake frame, give it the CRC of what it now holds. */
void sim_frame_mend(const struct sim *s, struct sim_frame *frame);
/* Make @site the data of a RETRY or a QUERY. */
void sim_say_site(struct handshake *hs, struct site site);
/* A new frame that says @hs. */
struct sim_frame *sim_frame_forge(struct sim *s, unsigned int from, unsigned int to,
				  const struct handshake *hs);

enum sim_trick {
	SIM_REPLAY,
	SIM_ALTER, /* flip a bit, or cut it short */
	SIM_REORDER,
	SIM_REFLECT,
	SIM_SPLICE, /* join its start to the end of any other */
	SIM_DIVERT, /* to any host */
	SIM_SPOOF,  /* from any address */
	SIM_ANSWER, /* with a forged RETRY, WELCOME, REFUSE or RESET */
	SIM_TRICKS
};

struct sim_attack {
	double chance;	    /* that a passing frame draws a trick; at zero it keeps no more */
	uint64_t period_ns; /* about how often it plays one unprompted; default never */
	bool drops;	    /* a frame that it alters or delays may also go missing */
};

/*
 * Start the attacker, or change its ways. It keeps what it has seen, and sim_heal() leaves it be.
 */
void sim_attack(struct sim *s, struct sim_attack attack);
/* Have it send once more each frame that it has kept. */
void sim_replay_all(struct sim *s);

/* What the world has done to frames. */
struct sim_counters {
	uint64_t sent;	      /* left a port */
	uint64_t lost;	      /* by chance, a link that is down or drops ECN, or sim_drop_next() */
	uint64_t misdirected; /* to a port that a NAT has forgotten, or that nobody reads */
	uint64_t refusals;
	uint64_t too_large;
	uint64_t duplicated;
	uint64_t reordered;
	uint64_t corrupted;
	uint64_t overflowed; /* met a full receive ring */
	uint64_t short_transmits;
	uint64_t gathered;   /* had their data read from the application's buffer */
	uint64_t read_bytes; /* by a receiver, in its peer's memory */
	uint64_t stalled_ns; /* by all CPUs, inside polls */
	uint64_t sealed;     /* frames, each with a nonce that its key had not used */
	uint64_t rekeys;     /* by either side, trials included */
	uint64_t opened;     /* texts whose tag was checked, good or not */
	uint64_t slow_steps; /* of handshakes, each with one X25519 or two */
	uint64_t tricks[SIM_TRICKS][SIM_KINDS]; /* by the kind of frame that each started from */
};

const struct sim_counters *sim_counters(const struct sim *s);

/* ---- Checked traffic ---- */

/* What one host has seen of its latest connection to another. A new one starts it afresh. */
struct sim_peer {
	sluice_peer_t handle;
	bool connected; /* had SLUICE_EVENT_CONNECTED or SLUICE_EVENT_INCOMING */
	bool ended;	/* had its last event, which is `last` */
	struct sluice_event last;
	uint64_t sent; /* accepted by sim_send(), and so the next message's number */
	uint64_t delivered;
	uint64_t delivered_bytes;
	uint64_t completed; /* with status 0 */
	uint64_t failed;    /* completed with any other */
	uint64_t credit_events;
	bool hold; /* set it to have each message held, until sim_release_held() */
};

/* Hosts SIM_A and SIM_B, connected and quiet, with every default or with these configs. */
struct sim *sim_connected_pair(void);
struct sim *sim_connected_pair_with(const struct sim_config *config,
				    const struct sim_host_config *both);

/* The pointer stays good. */
struct sim_peer *sim_peer(struct sim *s, unsigned int host, unsigned int other);
/* Start connecting, and return what sluice_connect() does. @options may be null. */
int sim_start_connect(struct sim *s, unsigned int from, unsigned int to,
		      const struct sluice_connect_options *options);
/* Connect, and run until both sides have had their first event. */
void sim_connect(struct sim *s, unsigned int from, unsigned int to);

/*
 * sluice_send() the next checked message, and return what that does. One above the eager limit
 * gets SLUICE_COMPLETION by itself. The world owns a borrowed buffer, and frees it on completion.
 */
int sim_send(struct sim *s, unsigned int from, unsigned int to, size_t len, uint32_t flags);
/* To build one by hand: its imm is sim_peer()->sent, which you raise once it is accepted. */
void sim_fill(void *data, size_t len, uint64_t imm);
bool sim_matches(const void *data, size_t len, uint64_t imm);

/*
 * The default handler, which others may call: keeps sim_peer() up to date, and fails unless each
 * message is the next checked one. Completions that are not sim_send()'s are only counted.
 */
sim_handler_fn sim_record;
/* Checked messages that @host has had from everyone, since it was opened. */
uint64_t sim_delivered(const struct sim *s, unsigned int host);
/* Check and release all that sim_record() holds at @host. Returns their count. */
size_t sim_release_held(struct sim *s, unsigned int host);

/* What an endpoint has in use. With no peers and nothing held, the first group is all zero. */
struct endpoint_usage {
	size_t peer_slots;
	size_t blocks;
	size_t sent_packets;
	size_t bulk_bytes;
	struct sluice_cost tx_pool;
	struct sluice_cost rx_pool;
	struct sluice_cost backlog;

	size_t touched_bytes;	 /* of message memory that is in blocks, free or not */
	size_t peer_state_bytes; /* all that one more idle peer takes */
	uint64_t peer_visits; /* times that a poll has turned to a peer, packets received aside */
};

struct sluice_stats sim_stats(struct sim *s, unsigned int host);
struct sluice_peer_stats sim_peer_stats(struct sim *s, unsigned int host, unsigned int other);
struct endpoint_usage sim_usage(struct sim *s, unsigned int host);

#endif
