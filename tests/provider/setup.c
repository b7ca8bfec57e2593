/* SPDX-License-Identifier: BSD-3-Clause */
/* Hints, parameters, address vectors, and the order in which objects open and close. */
#include <arpa/inet.h>
#include <rdma/fi_collective.h>

#include "tests/provider/node.h"

static int ask(struct fi_info *hints, uint32_t version, struct fi_info **info)
{
	const int err = fi_getinfo(version, NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return err;
}

START_TEST(the_hints_of_open_mpi_are_met)
{
	const uint64_t caps = FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_DIRECTED_RECV;
	struct fi_info *hints = hints_new();
	struct fi_info *info;

	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->caps = caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
	hints->domain_attr->cq_data_size = 4;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->av_type = FI_AV_MAP;
	OK(ask(hints, FI_VERSION(1, 5), &info));
	ck_assert_ptr_null(info->next);
	ck_assert_uint_eq(info->caps, caps | FI_SEND | FI_RECV);
	ck_assert_uint_eq(info->mode, 0);
	ck_assert_int_eq(info->domain_attr->mr_mode, 0);
	ck_assert_int_eq(info->domain_attr->threading, FI_THREAD_SAFE);
	ck_assert_int_eq(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	ck_assert_int_eq(__builtin_clzll(info->ep_attr->mem_tag_format), 2);
	ck_assert_uint_eq(info->tx_attr->inject_size, 8192);
	ck_assert_uint_eq(info->rx_attr->op_flags, FI_COMPLETION);
	fi_freeinfo(info);
}
END_TEST

#define REFUSES(field, value)                                                                      \
	do {                                                                                       \
		struct fi_info *hints = hints_new();                                               \
		struct fi_info *info;                                                              \
		hints->field = (value);                                                            \
		ck_assert_msg(ask(hints, API, &info) == -FI_ENODATA, #field " " #value);           \
	} while (0)

START_TEST(hints_that_cannot_be_met_find_nothing)
{
	REFUSES(caps, FI_MSG | FI_COLLECTIVE);
	REFUSES(caps, FI_RMA | FI_FENCE);
	REFUSES(caps, FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR);
	REFUSES(addr_format, FI_SOCKADDR_IB);
	REFUSES(ep_attr->type, FI_EP_MSG);
	REFUSES(ep_attr->type, FI_EP_DGRAM);
	REFUSES(ep_attr->mem_tag_format, UINT64_MAX >> 1);
	REFUSES(ep_attr->max_msg_size, SIZE_MAX);
	REFUSES(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
	REFUSES(tx_attr->inject_size, 8193);
	REFUSES(tx_attr->iov_limit, 33);
	REFUSES(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	REFUSES(tx_attr->comp_order, FI_ORDER_SAS);
	REFUSES(rx_attr->comp_order, FI_ORDER_SAS);
	REFUSES(domain_attr->cq_data_size, 9);
	REFUSES(domain_attr->name, strdup("another"));
	REFUSES(fabric_attr->name, strdup("another"));
	setenv("FI_SLUICE_PROGRESS_THREAD", "0", 1);
	REFUSES(domain_attr->data_progress, FI_PROGRESS_AUTO);
}
END_TEST

START_TEST(a_node_and_a_service_become_an_address)
{
	struct fi_info *hints = hints_new();
	struct fi_info *info;

	OK(fi_getinfo(API, "127.0.0.1", "7000", _i ? FI_SOURCE : 0, hints, &info));

	const struct sockaddr_in *addr = _i ? info->src_addr : info->dest_addr;

	ck_assert_uint_eq(ntohl(addr->sin_addr.s_addr), INADDR_LOOPBACK);
	ck_assert_uint_eq(ntohs(addr->sin_port), 7000);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}
END_TEST

START_TEST(an_ipv6_node_or_the_setting_gives_the_longer_format)
{
	struct fi_info *hints = hints_new();
	struct fi_info *info;

	if (_i)
		setenv("FI_SLUICE_IPV6", "yes", 1);
	OK(fi_getinfo(API, _i ? NULL : "::1", "7000", 0, hints, &info));

	const struct sockaddr_in6 *addr = info->dest_addr;

	ck_assert_uint_eq(info->addr_format, FI_SOCKADDR_IN6);
	ck_assert(info->dest_addrlen == sizeof(*addr) && info->src_addrlen == sizeof(*addr));
	ck_assert(IN6_IS_ADDR_LOOPBACK(&addr->sin6_addr) && ntohs(addr->sin6_port) == 7000);
	fi_freeinfo(info);
	hints->addr_format = FI_SOCKADDR_IN;
	ck_assert_int_eq(fi_getinfo(API, "::1", "7000", 0, hints, &info), -FI_ENODATA);
	fi_freeinfo(hints);
}
END_TEST

START_TEST(a_failed_open_logs_its_cause)
{
	static const char *const settings[][3] = {
		{ "SLUICE_DEV", "pigeon", "pigeon" },
		{ "FI_SLUICE_IFACE", "absent0", "No interface called absent0" },
		{ "SLUICE_KEY_FILE", "/absent/job.keys", "/absent/job.keys" },
	};

	log_catch();
	setenv(settings[_i][0], settings[_i][1], 1);
	node_prepare(&a, (struct recipe){ 0 });
	ck_assert_int_lt(fi_enable(a.ep), 0);
	ck_assert(log_has(settings[_i][2]));
	ck_assert_int_eq(fi_tinject(a.ep, "", 1, OTHER, 0), -FI_EOPBADSTATE);
	ck_assert_int_eq(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPBADSTATE);
}
END_TEST

START_TEST(closing_logs_the_counters)
{
	log_catch();
	pair_open();
	for (int i = 0; i < 3; i++)
		deliver(&a, "counted", 1);
	pair_close();
	ck_assert(log_has(" messages_sent=3 messages_received=0 "));
	ck_assert(log_has(" messages_sent=0 messages_received=3 "));
}
END_TEST

START_TEST(the_vector_reuses_its_lowest_free_index)
{
	struct sockaddr_in addrs[100];
	struct sockaddr_in found;
	fi_addr_t indices[100];
	size_t len = sizeof(found);

	for (int i = 0; i < 100; i++)
		addrs[i] = a.name;
	addrs[98].sin_family = AF_UNIX;
	ck_assert_int_eq(fi_av_insert(a.av, addrs, 100, indices, 0, NULL), 99);
	ck_assert_uint_eq(indices[98], FI_ADDR_NOTAVAIL);
	ck_assert_uint_eq(indices[99], 99);
	OK(fi_av_remove(a.av, &indices[6], 1, 0));
	ck_assert_int_eq(fi_av_lookup(a.av, 7, &found, &len), -FI_EINVAL);
	ck_assert_int_eq(fi_tinject(a.ep, "", 1, 7, 0), -FI_EINVAL);
	ck_assert_uint_eq(node_meet(&a, &b.name), 7);
	OK(fi_av_lookup(a.av, 7, &found, &len));
	ck_assert_mem_eq(&found, &b.name, sizeof(found));
}
END_TEST

START_TEST(misuse_is_refused)
{
	static char big[8193];
	char name[4];
	size_t len = sizeof(name);

	ck_assert_int_eq(fi_close(&a.cq->fid), -FI_EBUSY);
	ck_assert_int_eq(fi_close(&a.av->fid), -FI_EBUSY);
	ck_assert_int_eq(fi_close(&a.domain->fid), -FI_EBUSY);
	ck_assert_int_eq(fi_close(&a.fabric->fid), -FI_EBUSY);
	ck_assert_int_eq(fi_getname(&a.ep->fid, name, &len), -FI_ETOOSMALL);
	ck_assert_uint_eq(len, sizeof(a.name));
	ck_assert_int_eq(fi_tinject(a.ep, big, sizeof(big), OTHER, 0), -FI_EMSGSIZE);
	ck_assert_int_eq(fi_tinject(a.ep, big, 1, OTHER, UINT64_C(1) << 62), -FI_EINVAL);
	ck_assert_int_eq(fi_tinject(a.ep, big, 1, FI_ADDR_UNSPEC, 0), -FI_EINVAL);
	ck_assert_int_eq(send_with(&a, big, 1, 0, NULL, FI_MATCH_COMPLETE), -FI_EBADFLAGS);
	ck_assert_int_eq(receive_with(&a, big, 1, OTHER, 0, NULL, FI_MULTI_RECV), -FI_EBADFLAGS);
	ck_assert_int_eq(fi_barrier(a.ep, OTHER, NULL), -FI_ENOSYS);
	expect_nothing(&a);
}
END_TEST

/* Through the table, since the functions are deprecated. */
START_TEST(size_left_is_true_or_not_given)
{
	ck_assert_int_eq(a.ep->ops->tx_size_left(a.ep), -FI_ENOSYS);

	const ssize_t left = a.ep->ops->rx_size_left(a.ep);
	ssize_t posted = 0;

	while (posted <= left && fi_trecv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, NULL) == 0)
		posted++;
	ck_assert_int_eq(posted, left);
	ck_assert_int_eq(a.ep->ops->rx_size_left(a.ep), 0);
	ck_assert_int_eq(fi_trecv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, NULL), -FI_EAGAIN);
}
END_TEST

void add_setup_cases(Suite *suite)
{
	TCase *tcase = case_add(suite, "setup", false);

	tcase_add_test(tcase, the_hints_of_open_mpi_are_met);
	tcase_add_test(tcase, hints_that_cannot_be_met_find_nothing);
	tcase_add_loop_test(tcase, a_node_and_a_service_become_an_address, 0, 2);
	tcase_add_loop_test(tcase, an_ipv6_node_or_the_setting_gives_the_longer_format, 0, 2);
	tcase_add_loop_test(tcase, a_failed_open_logs_its_cause, 0, 3);
	tcase_add_test(tcase, closing_logs_the_counters);

	tcase = case_add(suite, "objects", true);
	tcase_add_test(tcase, the_vector_reuses_its_lowest_free_index);
	tcase_add_test(tcase, misuse_is_refused);
	tcase_add_test(tcase, size_left_is_true_or_not_given);
}
