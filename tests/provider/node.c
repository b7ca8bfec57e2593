/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/provider/node.h"

#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct node a, b;

static int log_fd = -1;

struct fi_info *hints_new(void)
{
	struct fi_info *hints = fi_allocinfo();

	ck_assert_ptr_nonnull(hints);
	hints->fabric_attr->prov_name = strdup("sluice");
	return hints;
}

void node_prepare(struct node *node, struct recipe recipe)
{
	struct fi_cq_attr cq_attr = { .size = 4,
				      .format = FI_CQ_FORMAT_TAGGED,
				      .wait_obj = FI_WAIT_FD };
	struct fi_info *hints = hints_new();

	hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | recipe.caps;
	hints->domain_attr->mr_mode = recipe.mr_mode;
	hints->domain_attr->threading = recipe.threading;
	OK(fi_getinfo(API, NULL, NULL, 0, hints, &node->info));
	fi_freeinfo(hints);
	OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	OK(fi_av_open(node->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &node->av, NULL));
	OK(fi_cq_open(node->domain, &cq_attr, &node->cq, NULL));
	node->tx_cq = node->cq;
	if (recipe.two_queues)
		OK(fi_cq_open(node->domain, &cq_attr, &node->tx_cq, NULL));
	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	OK(fi_ep_bind(node->ep, &node->cq->fid, FI_RECV | recipe.bind_flags));
	OK(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT | recipe.bind_flags));
	if (recipe.counted != 0) {
		OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
				&node->cntr, NULL));
		OK(fi_ep_bind(node->ep, &node->cntr->fid, recipe.counted));
	}
	if (recipe.name != NULL)
		OK(fi_setname(&node->ep->fid, (void *)recipe.name, sizeof(*recipe.name)));
}

void node_open(struct node *node, struct recipe recipe)
{
	size_t len = sizeof(node->name);

	node_prepare(node, recipe);
	OK(fi_enable(node->ep));
	OK(fi_getname(&node->ep->fid, &node->name, &len));
}

void node_close(struct node *node)
{
	if (node->ep == NULL)
		return;
	OK(fi_close(&node->ep->fid));
	if (node->mr != NULL)
		OK(fi_close(&node->mr->fid));
	if (node->cntr != NULL)
		OK(fi_close(&node->cntr->fid));
	if (node->tx_cq != node->cq)
		OK(fi_close(&node->tx_cq->fid));
	OK(fi_close(&node->cq->fid));
	OK(fi_close(&node->av->fid));
	OK(fi_close(&node->domain->fid));
	OK(fi_close(&node->fabric->fid));
	fi_freeinfo(node->info);
	*node = (struct node){ .name = node->name };
}

fi_addr_t node_meet(struct node *node, const struct sockaddr_in *name)
{
	fi_addr_t index;

	ck_assert_int_eq(fi_av_insert(node->av, name, 1, &index, 0, NULL), 1);
	return index;
}

uint64_t node_expose(struct node *node, void *base, size_t len, uint64_t access)
{
	if (node->mr != NULL)
		OK(fi_close(&node->mr->fid));
	OK(fi_mr_reg(node->domain, base, len, access, 0, 1, 0, &node->mr, NULL));
	return fi_mr_key(node->mr);
}

void pair_open_with(struct recipe recipe)
{
	node_open(&a, recipe);
	node_open(&b, recipe);
	node_meet(&a, &b.name);
	node_meet(&b, &a.name);
}

void pair_open(void)
{
	pair_open_with((struct recipe){ 0 });
}

void pair_close(void)
{
	node_close(&a);
	node_close(&b);
}

TCase *case_add(Suite *suite, const char *name, bool paired)
{
	TCase *tcase = tcase_create(name);

	tcase_set_timeout(tcase, 60);
	tcase_add_checked_fixture(tcase, paired ? pair_open : NULL, pair_close);
	suite_add_tcase(suite, tcase);
	return tcase;
}

TCase *case_add_shm(Suite *suite, const char *name)
{
	TCase *tcase = case_add(suite, name, false);

	tcase_set_tags(tcase, "shm");
	return tcase;
}

struct fi_cq_err_entry expect_on(struct fid_cq *cq, const void *context, int err)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t count = fi_cq_sread(cq, &entry, 1, NULL, PATIENT_MS);

	if (count == -FI_EAVAIL)
		count = fi_cq_readerr(cq, &entry, 0);
	ck_assert_int_eq(count, 1);
	ck_assert_int_eq(entry.err, err);
	ck_assert_ptr_eq(entry.op_context, context);
	return entry;
}

fi_addr_t expect_source(struct node *node)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	ck_assert_int_eq(fi_cq_sreadfrom(node->cq, &entry, 1, &source, NULL, PATIENT_MS), 1);
	return source;
}

void expect_nothing(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	ck_assert_int_eq(fi_cq_sread(node->cq, &entry, 1, NULL, 30), -FI_EAGAIN);
}

ssize_t receive_with(struct node *node, void *buf, size_t len, fi_addr_t from, uint64_t tag,
		     void *context, uint64_t flags)
{
	const struct iovec iov = { buf, len };
	const struct fi_msg_tagged msg = { &iov, NULL, 1, from, tag, 0, context, 0 };

	return fi_trecvmsg(node->ep, &msg, flags);
}

ssize_t send_with(struct node *node, const void *buf, size_t len, uint64_t tag, void *context,
		  uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct fi_msg_tagged msg = { &iov, NULL, 1, OTHER, tag, 0, context, 0 };

	return fi_tsendmsg(node->ep, &msg, flags);
}

void deliver(struct node *node, const char *text, uint64_t tag)
{
	OK(send_with(node, text, strlen(text) + 1, tag, node,
		     FI_COMPLETION | FI_TRANSMIT_COMPLETE));
	expect_on(node->tx_cq, node, 0);
}

uint8_t *pattern_new(size_t len)
{
	uint8_t *bytes = malloc(len + 1);

	ck_assert_ptr_nonnull(bytes);
	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint8_t)(1 + i % 251);
	return bytes;
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void log_catch(void)
{
	log_fd = memfd_create("log", 0);
	ck_assert_int_eq(dup2(log_fd, STDERR_FILENO), STDERR_FILENO);
}

bool log_has(const char *text)
{
	static char all[1 << 16];
	const ssize_t len = pread(log_fd, all, sizeof(all), 0);

	return len > 0 && memmem(all, (size_t)len, text, strlen(text)) != NULL;
}
