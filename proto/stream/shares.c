/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/shares.h"

/* Beyond one for each stream, for the accounts that only messages keep. */
#define OUTLASTING_ACCOUNTS 256

void shares_init(struct shares *shares, struct arena *arena, uint32_t stream_count)
{
	*shares = (struct shares){ .account_count = ACCOUNT_COMMON + 1,
				   .max_accounts = stream_count + OUTLASTING_ACCOUNTS };
	shares->accounts = arena_take(arena, shares->max_accounts * sizeof(struct account));
	list_init(&shares->idle);
	table_init(&shares->table, arena, shares->max_accounts, 0);
}

void shares_set_size(struct shares *shares, enum resource resource, uint64_t size,
		     uint64_t least_spare)
{
	shares->of[resource].size = size;
	shares->of[resource].spare = max_u64(size / PEER_SHARES, least_spare);
}

/* ---- Accounts ---- */

/* An identity takes one that was never used, so that those of the others last while they can. */
static struct account *account_make(struct shares *shares, struct table_key key)
{
	struct account *account;

	if (shares->account_count < shares->max_accounts &&
	    (key.word != 0 || list_empty(&shares->idle)))
		account = &shares->accounts[shares->account_count++];
	else if (!list_empty(&shares->idle))
		account = list_first(&shares->idle, struct account, idle_link);
	else
		return &shares->accounts[ACCOUNT_COMMON];

	list_leave(&account->idle_link);
	if (account_has_identity(account))
		table_remove(&shares->table, &account->by_identity);
	*account = (struct account){ 0 };
	if (key.word != 0)
		table_add(&shares->table, &account->by_identity, key);
	return account;
}

struct account *shares_find_account(const struct shares *shares, uint64_t identity)
{
	struct table_node *node = table_first(&shares->table, (struct table_key){ identity, 0 });

	return node != NULL ? container_of(node, struct account, by_identity) : NULL;
}

uint32_t shares_open_account(struct shares *shares, uint64_t identity)
{
	struct account *account = shares_find_account(shares, identity);

	if (account == NULL)
		account = account_make(shares, (struct table_key){ identity, 0 });
	list_leave(&account->idle_link);
	return (uint32_t)(account - shares->accounts);
}

void shares_retire_account(struct shares *shares, uint32_t account)
{
	struct account *own = &shares->accounts[account];

	if (own->stream_count == 0 && own->held[SHARED_UNMATCHED] == 0 && account != ACCOUNT_COMMON)
		list_join(&shares->idle, &own->idle_link);
}

/* ---- Holdings ---- */

/* By how much the account that holds the most leaves the others short of a spare part. */
static uint64_t shares_hogged(const struct shares *shares, enum resource resource)
{
	const struct share *share = &shares->of[resource];

	return excess(shares->accounts[share->largest].held[resource], share->size - share->spare);
}

bool shares_is_hog(const struct shares *shares, enum resource resource, uint32_t account)
{
	return account == shares->of[resource].largest && shares_hogged(shares, resource) > 0;
}

uint64_t shares_room(const struct shares *shares, enum resource resource, uint32_t account)
{
	const struct share *share = &shares->of[resource];

	return excess(share->size +
			      (account != share->largest ? shares_hogged(shares, resource) : 0),
		      share->used);
}

void shares_take(struct shares *shares, enum resource resource, uint32_t account, uint64_t amount)
{
	struct share *share = &shares->of[resource];
	uint64_t *held = &shares->accounts[account].held[resource];

	*held += amount;
	share->used += amount;
	if (*held > shares->accounts[share->largest].held[resource] &&
	    shares_hogged(shares, resource) == 0)
		share->largest = account;
}

void shares_give(struct shares *shares, enum resource resource, uint32_t account, uint64_t amount)
{
	shares->accounts[account].held[resource] -= amount;
	shares->of[resource].used -= amount;
}

struct credit shares_room_both(const struct shares *shares, enum resource resource,
			       uint32_t account)
{
	return (struct credit){
		(uint32_t)min_u64(shares_room(shares, resource, account), UINT32_MAX),
		(uint32_t)min_u64(shares_room(shares, resource + 1, account), UINT32_MAX),
	};
}

void shares_take_both(struct shares *shares, enum resource resource, uint32_t account,
		      struct credit amount)
{
	shares_take(shares, resource, account, amount.sends);
	shares_take(shares, resource + 1, account, amount.bytes);
}

void shares_give_both(struct shares *shares, enum resource resource, uint32_t account,
		      struct credit amount)
{
	shares_give(shares, resource, account, amount.sends);
	shares_give(shares, resource + 1, account, amount.bytes);
}

/* ---- Waiting ---- */

void share_line_init(struct share_line *line)
{
	list_init(&line->passed);
	list_init(&line->waiting);
}

struct list *share_line_next(struct share_line *line,
			     struct share_turn (*judge)(void *owner, struct list *node),
			     void *owner)
{
	if (list_empty(&line->passed)) {
		if (list_empty(&line->waiting))
			return NULL;
		list_move_last(&line->passed, line->waiting.next);
	}

	const struct share_turn first = judge(owner, line->passed.next);

	if (first.fits)
		return line->passed.next;
	while (first.is_hog && !list_empty(&line->waiting)) {
		const struct share_turn next = judge(owner, line->waiting.next);

		if (next.account != first.account)
			return next.fits ? line->waiting.next : NULL;
		list_move_last(&line->passed, line->waiting.next);
	}
	return NULL;
}
