/* SPDX-License-Identifier: BSD-3-Clause */
/* Shared transmit contexts, with an endpoint and a counter for each window, as MPICH has them. */
#include "tests/provider/node.h"

#define INITIATOR (ONE_SIDED | FI_READ | FI_WRITE)

struct window {
	struct fid_ep *ep;
	struct fid_cntr *cntr;
	struct sockaddr_in name;
};

static struct fi_context first;
static struct fid_stx *stx;
static char memory[16];

/* Returns the key of `memory`, at node b. */
static uint64_t context_open(void)
{
	pair_open_with((struct recipe){ .caps = ONE_SIDED });
	OK(fi_stx_context(a.domain, NULL, &stx, NULL));
	return node_expose(&b, memory, sizeof(memory), REMOTE);
}

static struct window window_open(uint64_t caps, struct fid_av *av)
{
	struct fi_info *info = fi_dupinfo(a.info);
	struct window window;

	info->caps = caps;
	info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	OK(fi_endpoint(a.domain, info, &window.ep, NULL));
	fi_freeinfo(info);
	OK(fi_cntr_open(a.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
			&window.cntr, NULL));
	OK(fi_ep_bind(window.ep, &stx->fid, 0));
	OK(fi_ep_bind(window.ep, &av->fid, 0));
	OK(fi_ep_bind(window.ep, &window.cntr->fid, FI_READ | FI_WRITE));
	OK(fi_ep_bind(window.ep, &a.cq->fid, FI_TRANSMIT | FI_SELECTIVE_COMPLETION));
	if (caps & FI_RECV)
		OK(fi_ep_bind(window.ep, &a.cq->fid, FI_RECV));
	OK(fi_enable(window.ep));
	OK(fi_getname(&window.ep->fid, &window.name, &(size_t){ sizeof(window.name) }));
	return window;
}

static void window_close(struct window window)
{
	OK(fi_close(&window.ep->fid));
	OK(fi_close(&window.cntr->fid));
}

static void window_write(struct window window, const char *text, fi_addr_t to, uint64_t key)
{
	const uint64_t before = fi_cntr_read(window.cntr);

	OK(fi_write(window.ep, text, strlen(text) + 1, NULL, to, 0, key, NULL));
	OK(fi_cntr_wait(window.cntr, before + 1, PATIENT_MS));
	ck_assert_str_eq(memory, text);
}

START_TEST(windows_share_an_address_and_count_apart)
{
	const uint64_t key = context_open();
	const struct window one = window_open(INITIATOR, a.av);
	const struct window other = window_open(INITIATOR, a.av);

	ck_assert_uint_eq(one.name.sin_port, other.name.sin_port);
	window_write(one, "one", OTHER, key);
	window_write(one, "two", OTHER, key);
	OK(fi_write(other.ep, "", 1, NULL, OTHER, 0, key + 1, &first));
	expect(&a, &first, FI_EACCES);
	ck_assert(fi_cntr_read(one.cntr) == 2 && fi_cntr_readerr(one.cntr) == 0);
	ck_assert(fi_cntr_read(other.cntr) == 0 && fi_cntr_readerr(other.cntr) == 1);
	ck_assert_int_eq(fi_close(&stx->fid), -FI_EBUSY);
	window_close(one);
	window_close(other);
	OK(fi_close(&stx->fid));
}
END_TEST

START_TEST(a_closing_window_finishes_its_writes_and_leaves_the_others_working)
{
	const uint64_t key = context_open();
	const struct window one = window_open(INITIATOR, a.av);
	const struct window other = window_open(INITIATOR, a.av);

	OK(fi_inject_write(one.ep, "parting", 8, OTHER, 0, key));
	OK(fi_write(one.ep, "", 1, NULL, OTHER, 0, key + 1, &first));
	window_close(one);
	ck_assert_str_eq(memory, "parting");
	window_write(other, "staying", OTHER, key);
	ck_assert_int_eq(fi_cq_read(a.cq, NULL, 0), -FI_EAGAIN);
	window_close(other);
	OK(fi_close(&stx->fid));
}
END_TEST

START_TEST(each_window_goes_by_its_own_address_vector)
{
	const uint64_t key = context_open();
	const struct window one = window_open(INITIATOR, a.av);
	struct fid_av *av;

	OK(fi_av_open(a.domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	ck_assert_int_eq(
		fi_av_insert(av, (struct sockaddr_in[]){ a.name, b.name }, 2, NULL, 0, NULL), 2);
	window_write(one, "old", OTHER, key);
	if (_i)
		window_close(one);

	const struct window other = window_open(INITIATOR, av);

	window_write(other, "new", 1, key);
	OK(fi_write(other.ep, "", 1, NULL, 0, 0, key, &first));
	expect(&a, &first, FI_EACCES);
	window_close(other);
	if (!_i)
		window_close(one);
	OK(fi_close(&av->fid));
	OK(fi_close(&stx->fid));
}
END_TEST

START_TEST(endpoints_that_receive_keep_their_own_addresses)
{
	struct window windows[2];

	context_open();
	for (int i = 0; i < 2; i++) {
		windows[i] = window_open(FI_MSG | FI_SEND | FI_RECV, a.av);
		OK(fi_recv(windows[i].ep, NULL, 0, NULL, ANY, &windows[i]));
	}
	for (int i = 1; i >= 0; i--) {
		OK(fi_inject(b.ep, NULL, 0, node_meet(&b, &windows[i].name)));
		expect(&a, &windows[i], 0);
		window_close(windows[i]);
	}
	OK(fi_close(&stx->fid));
}
END_TEST

void add_shared_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "shared");

	tcase_add_test(tcase, windows_share_an_address_and_count_apart);
	tcase_add_test(tcase, a_closing_window_finishes_its_writes_and_leaves_the_others_working);
	tcase_add_loop_test(tcase, each_window_goes_by_its_own_address_vector, 0, 2);
	tcase_add_test(tcase, endpoints_that_receive_keep_their_own_addresses);
}
