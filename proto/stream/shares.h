/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who holds what, of all that an endpoint's peers share. Peers that have proved one identity have
 * one account, and a peer with no key has its own.
 *
 * One account may fill a resource, so that nothing lies idle. Most of it can then be taken back
 * only by consent, and a slow peer looks like a hostile one. So each resource has a spare part
 * beyond its size. An account that leaves the others less than that is the hog, and they may use
 * the spare part to make up the difference. With no hog, or with no other account, the size is the
 * bound.
 */
#ifndef SLUICE_PROTO_STREAM_SHARES_H
#define SLUICE_PROTO_STREAM_SHARES_H

#include "proto/base/table.h"
#include "proto/credit.h"

/* How many peers' worth the shared budgets hold. The spare part is one more. */
#define PEER_SHARES 4

/* What has two units takes two places: a count, and then bytes. */
enum resource {
	SHARED_TX_POOL = 0,
	SHARED_RX_POOL = 2,
	SHARED_BACKLOG = 4,
	SHARED_OFFERS = 6,    /* our tagged messages that wait for a receive */
	SHARED_UNMATCHED = 8, /* and the peers' */
	SHARED_EAGER = 10,    /* the data of those, whether or not it fits that budget */
	SHARED_BULK,
	SHARED_PACKETS,
	SHARED_RESOURCES,
};

/* The account of peers that are still connecting, and of any for which the table has no room. */
#define ACCOUNT_COMMON 0

struct account {
	uint64_t held[SHARED_RESOURCES];
	uint32_t borrower_counts[2]; /* in each credit pool */
	uint32_t stream_count;
	uint32_t live_count;	  /* of those, the ones that have not ended */
	uint32_t overdrawn_count; /* unmatched messages that keep their credit, and their stream */
	uint64_t wrong_key;	  /* the latest that named no region */
	uint64_t guesses_paid_ns; /* when time will have paid for all of those */
	struct list idle_link;
	struct table_node by_identity;
};

static inline bool account_has_identity(const struct account *account)
{
	return account->by_identity.key.word != 0;
}

struct shares {
	struct share {
		uint64_t size;
		uint64_t spare;
		uint64_t used;
		uint32_t largest; /* the hog, or else the account last seen to hold the most */
	} of[SHARED_RESOURCES];

	struct account *accounts;
	uint32_t account_count; /* that have ever been used */
	uint32_t max_accounts;
	struct list idle; /* with no stream and no message; an identity's waits for it to return */
	struct table table;
};

void shares_init(struct shares *shares, struct arena *arena, uint32_t stream_count);

/* Give @resource its @size, and a spare part of at least @least_spare. */
void shares_set_size(struct shares *shares, enum resource resource, uint64_t size,
		     uint64_t least_spare);

/* The most that can be in use, of a resource with @size and no least spare part. */
static inline uint64_t shares_most(uint64_t size)
{
	return size + size / PEER_SHARES;
}

/* The account of @identity, or null. */
struct account *shares_find_account(const struct shares *shares, uint64_t identity);

/* The account of one more stream. @identity is a secret hash of its name, or zero for none. */
uint32_t shares_open_account(struct shares *shares, uint64_t identity);

/* Let @account be used again, if no stream and no message is left in it. */
void shares_retire_account(struct shares *shares, uint32_t account);

bool shares_is_hog(const struct shares *shares, enum resource resource, uint32_t account);

/* How much more @account may take now. */
uint64_t shares_room(const struct shares *shares, enum resource resource, uint32_t account);
void shares_take(struct shares *shares, enum resource resource, uint32_t account, uint64_t amount);
void shares_give(struct shares *shares, enum resource resource, uint32_t account, uint64_t amount);

/* The same for both units at once. */
struct credit shares_room_both(const struct shares *shares, enum resource resource,
			       uint32_t account);
void shares_take_both(struct shares *shares, enum resource resource, uint32_t account,
		      struct credit amount);
void shares_give_both(struct shares *shares, enum resource resource, uint32_t account,
		      struct credit amount);

/* Those who wait for a resource: first come, first served, except that the hog holds nobody up. */
struct share_line {
	struct list passed; /* the oldest, all of one account, which was the hog */
	struct list waiting;
};

/* How things stand for one of them. */
struct share_turn {
	uint32_t account;
	bool fits;
	bool is_hog;
};

void share_line_init(struct share_line *line);

static inline bool share_line_empty(const struct share_line *line)
{
	return list_empty(&line->passed) && list_empty(&line->waiting);
}

/* The one to serve now, or null. It is still in line. */
struct list *share_line_next(struct share_line *line,
			     struct share_turn (*judge)(void *owner, struct list *node),
			     void *owner);

#endif
