/* SPDX-License-Identifier: BSD-3-Clause */
/* Atomics on the words of node b, which makes no call unless a test shows one. */
#include "tests/provider/node.h"

/* A narrow word is the first half of a wide one, whose other half must stay as it is. */
union word {
	uint64_t wide;
	uint32_t narrow;
};

/* Both halves carry when they are added, and only those of BEFORE are negative. */
#define BEFORE	UINT64_C(0xf0f0aa55f0f0aa55)
#define OPERAND UINT64_C(0x1ff012347f0f4321)

static const uint64_t families[] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
static struct fi_context first;
static union word words[2];
static uint64_t key;

static void target_open(uint64_t access)
{
	pair_open_with((struct recipe){ .caps = FI_ATOMIC });
	key = node_expose(&b, words, sizeof(words), access);
}

/* The width of what is offered, or zero. */
static size_t offered(enum fi_datatype type, enum fi_op op, uint64_t family)
{
	const bool is_integer = type >= FI_INT32 && type <= FI_UINT64;
	const size_t width = type == FI_INT32 || type == FI_UINT32 || type == FI_FLOAT ? 4 : 8;

	if (!is_integer && type != FI_FLOAT && type != FI_DOUBLE)
		return 0;
	if (family == FI_COMPARE_ATOMIC)
		return is_integer && op == FI_CSWAP ? width : 0;
	if (op == FI_ATOMIC_WRITE || (op == FI_ATOMIC_READ && family == FI_FETCH_ATOMIC))
		return width;
	return is_integer && op <= FI_BXOR && op != FI_PROD ? width : 0;
}

/* @value, in as much of a word that was BEFORE as @width covers. */
static uint64_t stored(uint64_t value, size_t width)
{
	union word word = { BEFORE };

	word.narrow = (uint32_t)value;
	return width == sizeof(value) ? value : word.wide;
}

static uint64_t outcome(enum fi_datatype type, enum fi_op op)
{
	switch (op) {
	case FI_MIN:
	case FI_MAX:
		return (op == FI_MIN) == (type == FI_INT32 || type == FI_INT64) ? BEFORE : OPERAND;
	case FI_LOR:
	case FI_LAND:
		return 1;
	case FI_LXOR:
		return 0;
	case FI_SUM:
		return BEFORE + OPERAND;
	case FI_BOR:
		return BEFORE | OPERAND;
	case FI_BAND:
		return BEFORE & OPERAND;
	case FI_BXOR:
		return BEFORE ^ OPERAND;
	case FI_ATOMIC_READ:
		return BEFORE;
	default:
		return OPERAND;
	}
}

static int ask_valid(enum fi_datatype type, enum fi_op op, uint64_t family, size_t *count)
{
	if (family == FI_COMPARE_ATOMIC)
		return fi_compare_atomicvalid(a.ep, type, op, count);
	return (family != 0 ? fi_fetch_atomicvalid : fi_atomicvalid)(a.ep, type, op, count);
}

static ssize_t post(enum fi_datatype type, enum fi_op op, uint64_t family, union word *result)
{
	const union word operand = { stored(OPERAND, offered(type, op, family)) };
	const union word compare = { BEFORE };

	if (family == FI_COMPARE_ATOMIC)
		return fi_compare_atomic(a.ep, &operand, 1, NULL, &compare, NULL, result, NULL,
					 OTHER, 8, key, type, op, &first);
	if (family == FI_FETCH_ATOMIC)
		return fi_fetch_atomic(a.ep, op == FI_ATOMIC_READ ? NULL : &operand, 1, NULL,
				       result, NULL, OTHER, 8, key, type, op, &first);
	return fi_atomic(a.ep, &operand, 1, NULL, OTHER, 8, key, type, op, &first);
}

static void try_one(enum fi_datatype type, enum fi_op op, uint64_t family)
{
	const size_t width = offered(type, op, family);
	const int verdict = width != 0 ? 0 : -FI_EOPNOTSUPP;
	struct fi_atomic_attr attr;
	union word result = { 0 }, fetched = { 0 };
	size_t count;

	words[1].wide = BEFORE;
	ck_assert_msg(fi_query_atomic(a.domain, type, op, &attr, family) == verdict &&
			      ask_valid(type, op, family, &count) == verdict &&
			      post(type, op, family, &result) == verdict,
		      "type %d, op %d", type, op);
	if (width == 0)
		return;
	ck_assert(attr.count == 1 && count == 1 && attr.size == width);
	memcpy(&fetched, &(union word){ BEFORE }, family != 0 ? width : 0);
	ck_assert_uint_eq(expect(&a, &first, 0).flags,
			  FI_ATOMIC | (family != 0 ? FI_READ : FI_WRITE));
	ck_assert_msg(words[1].wide == stored(outcome(type, op), width) && words[0].wide == 0 &&
			      result.wide == fetched.wide,
		      "type %d, op %d", type, op);
}

START_TEST(each_atomic_is_refused_by_every_call_or_gives_the_right_value)
{
	target_open(REMOTE);
	for (int type = 0; type <= FI_DATATYPE_LAST; type++) {
		for (int op = 0; op <= FI_ATOMIC_OP_LAST; op++)
			try_one(type, op, families[_i]);
	}
}
END_TEST

START_TEST(a_query_names_one_family_and_no_tag)
{
	struct fi_atomic_attr attr;

	node_open(&a, (struct recipe){ .caps = FI_ATOMIC });
	for (int i = 0; i < COUNT_OF(families); i++)
		ck_assert_int_eq(fi_query_atomic(a.domain, FI_UINT64, FI_SUM, &attr,
						 families[i] | FI_TAGGED),
				 -FI_EOPNOTSUPP);
	ck_assert_int_eq(fi_query_atomic(a.domain, FI_UINT64, FI_SUM, &attr,
					 FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC),
			 -FI_EBADFLAGS);
}
END_TEST

START_TEST(a_failed_comparison_only_fetches)
{
	union word result;

	target_open(REMOTE);
	words[1].wide = BEFORE ^ (UINT64_C(1) << 63);
	OK(post(FI_UINT64, FI_CSWAP, FI_COMPARE_ATOMIC, &result));
	expect(&a, &first, 0);
	ck_assert_uint_eq(result.wide, BEFORE ^ (UINT64_C(1) << 63));
	ck_assert_uint_eq(words[1].wide, result.wide);
}
END_TEST

START_TEST(every_form_takes_effect_once_and_in_order)
{
	uint64_t one = 1, compare = 103, results[2];
	const struct fi_ioc operand[] = { { NULL, 0 }, { &one, 1 } };
	struct fi_ioc into[] = { { &results[0], 1 }, { &results[1], 1 } };

	target_open(REMOTE);

	const struct fi_rma_ioc remote = { 0, 1, key };
	const struct fi_msg_atomic msg = { operand, NULL,      2,      OTHER, &remote,
					   1,	    FI_UINT64, FI_SUM, NULL,  77 };

	for (int i = 0; i < 100; i++)
		OK(fi_inject_atomic(a.ep, &one, 1, OTHER, 0, key, FI_UINT64, FI_SUM));
	OK(fi_atomicv(a.ep, operand, NULL, 2, OTHER, 0, key, FI_UINT64, FI_SUM, NULL));
	OK(fi_atomicmsg(a.ep, &msg, FI_REMOTE_CQ_DATA));
	OK(fi_fetch_atomicv(a.ep, operand, NULL, 2, &into[0], NULL, 1, OTHER, 0, key, FI_UINT64,
			    FI_SUM, NULL));
	OK(fi_compare_atomicv(a.ep, operand, NULL, 2, &(struct fi_ioc){ &compare, 1 }, NULL, 1,
			      &into[1], NULL, 1, OTHER, 0, key, FI_UINT64, FI_CSWAP, NULL));
	for (int i = 0; i < 4; i++)
		expect(&a, NULL, 0);
	ck_assert(results[0] == 102 && results[1] == 103 && words[0].wide == 1);

	const struct fi_cq_err_entry entry = expect(&b, NULL, 0);

	ck_assert_uint_eq(entry.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	ck_assert_uint_eq(entry.data, 77);
}
END_TEST

START_TEST(an_atomic_needs_one_aligned_word_and_its_rights)
{
	const uint64_t ones[] = { 1, 1 };
	union word result = { 5 };

	target_open(FI_REMOTE_WRITE);
	ck_assert_int_eq(fi_atomic(a.ep, ones, 2, NULL, OTHER, 0, key, FI_UINT64, FI_SUM, NULL),
			 -FI_EMSGSIZE);
	ck_assert_int_eq(fi_atomic(a.ep, ones, 0, NULL, OTHER, 0, key, FI_UINT64, FI_SUM, NULL),
			 -FI_EINVAL);
	ck_assert_int_eq(post(FI_UINT64, FI_SUM, FI_FETCH_ATOMIC, NULL), -FI_EINVAL);
	for (uint64_t offset = 4; offset <= sizeof(words); offset += 12) {
		OK(fi_atomic(a.ep, ones, 1, NULL, OTHER, offset, key, FI_UINT64, FI_SUM, &first));
		expect(&a, &first, FI_EACCES);
	}
	OK(post(FI_UINT64, FI_SUM, FI_FETCH_ATOMIC, &result));
	expect(&a, &first, FI_EACCES);
	key = node_expose(&b, words, sizeof(words), FI_REMOTE_READ);
	OK(post(FI_UINT64, FI_SUM, 0, NULL));
	expect(&a, &first, FI_EACCES);
	ck_assert(result.wide == 5 && words[0].wide == 0 && words[1].wide == 0);
	OK(post(FI_UINT64, FI_ATOMIC_READ, FI_FETCH_ATOMIC, &result));
	expect(&a, &first, 0);
	ck_assert_uint_eq(result.wide, 0);
}
END_TEST

void add_atomic_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "atomics");

	tcase_add_loop_test(tcase, each_atomic_is_refused_by_every_call_or_gives_the_right_value, 0,
			    COUNT_OF(families));
	tcase_add_test(tcase, a_query_names_one_family_and_no_tag);
	tcase_add_test(tcase, a_failed_comparison_only_fetches);
	tcase_add_test(tcase, every_form_takes_effect_once_and_in_order);
	tcase_add_test(tcase, an_atomic_needs_one_aligned_word_and_its_rights);
}
