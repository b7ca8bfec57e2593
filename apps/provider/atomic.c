/* SPDX-License-Identifier: BSD-3-Clause */
/* Atomics, on one word of 32 or 64 bits each. */
#include "apps/provider/transmit.h"

/* The three families of calls. The last two are also their flags for fi_query_atomic(). */
#define FAMILY_BASE    0
#define FAMILY_FETCH   FI_FETCH_ATOMIC
#define FAMILY_COMPARE FI_COMPARE_ATOMIC

/* A list of words, of which we take one. */
struct words {
	const struct fi_ioc *iov;
	size_t count;
};

#define WORDS(buf, count) ((struct words){ &(struct fi_ioc){ (void *)(buf), (count) }, 1 })
#define NO_WORDS	  ((struct words){ 0 })

struct call {
	uint64_t family;
	struct words compare;
	struct words result;
	uint64_t flags;
};

static uint32_t width_of(enum fi_datatype datatype)
{
	if (datatype == FI_INT32 || datatype == FI_UINT32 || datatype == FI_FLOAT)
		return sizeof(uint32_t);
	return datatype == FI_INT64 || datatype == FI_UINT64 || datatype == FI_DOUBLE
		       ? sizeof(uint64_t)
		       : 0;
}

/* Sluice's name for @op, or zero if it has none or the call's @family does not take it. */
static uint32_t op_of(enum fi_datatype datatype, enum fi_op op, uint64_t family)
{
	static const uint8_t ops[] = {
		[FI_MIN] = SLUICE_ATOMIC_MIN,
		[FI_MAX] = SLUICE_ATOMIC_MAX,
		[FI_SUM] = SLUICE_ATOMIC_ADD,
		[FI_LOR] = SLUICE_ATOMIC_LOGICAL_OR,
		[FI_LAND] = SLUICE_ATOMIC_LOGICAL_AND,
		[FI_LXOR] = SLUICE_ATOMIC_LOGICAL_XOR,
		[FI_BOR] = SLUICE_ATOMIC_OR,
		[FI_BAND] = SLUICE_ATOMIC_AND,
		[FI_BXOR] = SLUICE_ATOMIC_XOR,
		[FI_ATOMIC_READ] = SLUICE_ATOMIC_LOAD,
		[FI_ATOMIC_WRITE] = SLUICE_ATOMIC_SWAP,
		[FI_CSWAP] = SLUICE_ATOMIC_COMPARE_SWAP,
	};
	/* A floating-point number can be moved as its bits, but not added or compared. */
	const bool is_real = datatype == FI_FLOAT || datatype == FI_DOUBLE;

	if ((size_t)op >= COUNT_OF(ops) || width_of(datatype) == 0 ||
	    (is_real && op != FI_ATOMIC_READ && op != FI_ATOMIC_WRITE) ||
	    (op == FI_CSWAP) != (family == FAMILY_COMPARE) ||
	    (op == FI_ATOMIC_READ && family != FAMILY_FETCH))
		return 0;
	if ((op == FI_MIN || op == FI_MAX) && (datatype == FI_INT32 || datatype == FI_INT64))
		return op == FI_MIN ? SLUICE_ATOMIC_SIGNED_MIN : SLUICE_ATOMIC_SIGNED_MAX;
	return ops[op];
}

int atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags != FAMILY_BASE && flags != FAMILY_FETCH && flags != FAMILY_COMPARE)
		return -FI_EBADFLAGS;
	if (op_of(datatype, op, flags) == 0)
		return -FI_EOPNOTSUPP;
	if (attr != NULL)
		*attr = (struct fi_atomic_attr){ .count = 1, .size = width_of(datatype) };
	return 0;
}

/* Find the one word of @words, which may be null only in a list that is not read. */
static int words_find(struct words words, void **word)
{
	size_t total = 0;

	for (size_t i = 0; i < words.count && total <= 1; i++) {
		total += words.iov[i].count > 1 ? 2 : words.iov[i].count;
		if (words.iov[i].count == 1)
			*word = words.iov[i].addr;
	}
	if (total > 1)
		return -FI_EMSGSIZE;
	return total == 1 && *word != NULL ? 0 : -FI_EINVAL;
}

static int words_read(struct words words, uint32_t width, uint64_t *value)
{
	void *word = NULL;
	const int err = words_find(words, &word);
	uint32_t narrow = 0;

	if (err != 0)
		return err;
	memcpy(width == sizeof(narrow) ? (void *)&narrow : value, word, width);
	if (width == sizeof(narrow))
		*value = narrow;
	return 0;
}

static int atomic_describe(const struct fi_msg_atomic *msg, const struct call *call,
			   struct sluice_atomic *atomic, void **result)
{
	int err = 0;

	*atomic = (struct sluice_atomic){ .op = op_of(msg->datatype, msg->op, call->family),
					  .width = width_of(msg->datatype) };
	if (atomic->op == 0)
		return -FI_EOPNOTSUPP;
	if (msg->rma_iov_count != 1 || msg->rma_iov->count == 0)
		return -FI_EINVAL;
	if (msg->op != FI_ATOMIC_READ)
		err = words_read((struct words){ msg->msg_iov, msg->iov_count }, atomic->width,
				 &atomic->operand);
	if (err == 0 && call->family == FAMILY_COMPARE)
		err = words_read(call->compare, atomic->width, &atomic->compare);
	return err == 0 && call->family != FAMILY_BASE ? words_find(call->result, result) : err;
}

static ssize_t atomic_post(struct fid_ep *fid, const struct fi_msg_atomic *msg, struct call call)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);
	const bool fetches = call.family != FAMILY_BASE;
	const bool has_data = call.flags & FI_REMOTE_CQ_DATA;
	struct sluice_atomic atomic;
	void *result = NULL;
	struct link *link;
	int err = atomic_describe(msg, &call, &atomic, &result);

	if (err == 0)
		err = transmit_check(ep, msg->addr, atomic.width, call.flags, &link);
	if (err != 0)
		return err;

	struct op *op = op_take(&ep->tx, msg->context, FI_ATOMIC | (fetches ? FI_READ : FI_WRITE),
				call.flags, ep->cntrs[fetches ? CNTR_READ : CNTR_WRITE]);

	if (op == NULL)
		return -FI_EAGAIN;
	op->peer = link->peer;
	op->result = result;
	op->width = (uint8_t)atomic.width;
	err = sluice_atomic(ep->engine->sluice, link->peer, &atomic, msg->rma_iov->key,
			    msg->rma_iov->addr, has_data ? msg->data : 0, op,
			    transmit_flags(call.flags) | (fetches ? SLUICE_FETCH : 0) |
				    (has_data ? SLUICE_NOTIFY : 0));
	return err == 0 ? 0 : transmit_refused(ep, link, op, err);
}

/* ---- libfabric's ten forms, each put as the most general one ---- */

#define MESSAGE(iov, count, context)                                                               \
	(&(struct fi_msg_atomic){ (iov), NULL, (count), to,                                        \
				  &(struct fi_rma_ioc){ offset, 1, key }, 1, datatype, op,         \
				  (context), 0 })

static ssize_t atomic_writemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return atomic_post(fid, msg, (struct call){ FAMILY_BASE, NO_WORDS, NO_WORDS, flags });
}

static ssize_t atomic_writev(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			     size_t count, fi_addr_t to, uint64_t offset, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_writemsg(fid, MESSAGE(iov, count, context), tx_flags(fid));
}

static ssize_t atomic_write(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    fi_addr_t to, uint64_t offset, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return atomic_writemsg(fid, MESSAGE(WORDS(buf, count).iov, 1, context), tx_flags(fid));
}

static ssize_t atomic_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t to,
			     uint64_t offset, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op)
{
	return atomic_writemsg(fid, MESSAGE(WORDS(buf, count).iov, 1, NULL), INJECT);
}

static ssize_t atomic_fetchmsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			       struct fi_ioc *results, void **result_desc, size_t result_count,
			       uint64_t flags)
{
	return atomic_post(
		fid, msg,
		(struct call){ FAMILY_FETCH, NO_WORDS, { results, result_count }, flags });
}

static ssize_t atomic_fetchv(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			     size_t count, struct fi_ioc *results, void **result_desc,
			     size_t result_count, fi_addr_t to, uint64_t offset, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_fetchmsg(fid, MESSAGE(iov, count, context), results, NULL, result_count,
			       tx_flags(fid));
}

static ssize_t atomic_fetch(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t to, uint64_t offset,
			    uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_post(
		fid, MESSAGE(WORDS(buf, count).iov, 1, context),
		(struct call){ FAMILY_FETCH, NO_WORDS, WORDS(result, count), tx_flags(fid) });
}

static ssize_t atomic_comparemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compares, void **compare_desc,
				 size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	return atomic_post(fid, msg,
			   (struct call){ FAMILY_COMPARE,
					  { compares, compare_count },
					  { results, result_count },
					  flags });
}

static ssize_t atomic_comparev(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			       size_t count, const struct fi_ioc *compares, void **compare_desc,
			       size_t compare_count, struct fi_ioc *results, void **result_desc,
			       size_t result_count, fi_addr_t to, uint64_t offset, uint64_t key,
			       enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_comparemsg(fid, MESSAGE(iov, count, context), compares, NULL, compare_count,
				 results, NULL, result_count, tx_flags(fid));
}

static ssize_t atomic_compare(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t to, uint64_t offset, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	return atomic_post(fid, MESSAGE(WORDS(buf, count).iov, 1, context),
			   (struct call){ FAMILY_COMPARE, WORDS(compare, count),
					  WORDS(result, count), tx_flags(fid) });
}

static int atomic_valid(enum fi_datatype datatype, enum fi_op op, size_t *count, uint64_t family)
{
	const int err = atomic_query(NULL, datatype, op, NULL, family);

	if (err == 0 && count != NULL)
		*count = 1;
	return err;
}

static int atomic_writevalid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
			     size_t *count)
{
	return atomic_valid(datatype, op, count, FAMILY_BASE);
}

static int atomic_fetchvalid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
			     size_t *count)
{
	return atomic_valid(datatype, op, count, FAMILY_FETCH);
}

static int atomic_comparevalid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
			       size_t *count)
{
	return atomic_valid(datatype, op, count, FAMILY_COMPARE);
}

struct fi_ops_atomic calls_atomic = {
	.size = sizeof(calls_atomic),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_fetch,
	.readwritev = atomic_fetchv,
	.readwritemsg = atomic_fetchmsg,
	.compwrite = atomic_compare,
	.compwritev = atomic_comparev,
	.compwritemsg = atomic_comparemsg,
	.writevalid = atomic_writevalid,
	.readwritevalid = atomic_fetchvalid,
	.compwritevalid = atomic_comparevalid,
};
