/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/info.h"

#include <stdlib.h>
#include <string.h>

#include "apps/provider/device.h"
#include "apps/provider/host.h"

#define TWO_SIDED      (FI_MSG | FI_TAGGED)
#define ONE_SIDED      (FI_RMA | FI_ATOMIC)
#define TWO_SIDED_WAYS (FI_SEND | FI_RECV)
#define ONE_SIDED_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS	    (TWO_SIDED | ONE_SIDED | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS                                                                                    \
	(TWO_SIDED | ONE_SIDED | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV |   \
	 FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

/* A peer takes up all our operations in the order that they were posted. */
#define ORDERS                                                                                     \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_WAS | \
	 FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |        \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |         \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Alternating bits say that each is a field of its own, so that any mask will do. */
#define TAG_FORMAT (UINT64_C(0xaaaaaaaaaaaaaaaa) & ~TAG_RESERVED)

/* Only memory and descriptors limit the objects of a domain. */
#define OBJECT_COUNT 65536

/* Whole modes, from before there were bits, which may not be cleared. Their FI_ names now warn. */
#define MR_BASIC    1
#define MR_SCALABLE 2

static const struct fi_tx_attr tx_offer = {
	.msg_order = ORDERS,
	.inject_size = PROVIDER_INJECT_BYTES,
	.size = PROVIDER_QUEUE_SIZE,
	.iov_limit = PROVIDER_IOV_COUNT,
	.rma_iov_limit = 1,
};

static const struct fi_rx_attr rx_offer = {
	.msg_order = ORDERS,
	.size = PROVIDER_QUEUE_SIZE,
	.iov_limit = PROVIDER_IOV_COUNT,
};

static const struct fi_ep_attr ep_offer = {
	.type = FI_EP_RDM,
	.protocol_version = 1,
	.max_msg_size = PROVIDER_MESSAGE_BYTES,
	.max_order_raw_size = PROVIDER_MESSAGE_BYTES,
	.max_order_waw_size = PROVIDER_MESSAGE_BYTES,
	/* More than a word is read only as it leaves, and so may see a later write. */
	.max_order_war_size = sizeof(uint64_t),
	.mem_tag_format = TAG_FORMAT,
	.tx_ctx_cnt = 1,
	.rx_ctx_cnt = 1,
};

static const struct fi_domain_attr domain_offer = {
	.threading = FI_THREAD_DOMAIN,
	.control_progress = FI_PROGRESS_AUTO,
	.resource_mgmt = FI_RM_ENABLED,
	.mr_key_size = sizeof(uint64_t),
	.cq_data_size = sizeof(uint64_t),
	.cq_cnt = OBJECT_COUNT,
	.ep_cnt = OBJECT_COUNT,
	.tx_ctx_cnt = OBJECT_COUNT,
	.rx_ctx_cnt = OBJECT_COUNT,
	.max_ep_tx_ctx = 1,
	.max_ep_rx_ctx = 1,
	.max_ep_stx_ctx = OBJECT_COUNT,
	.cntr_cnt = OBJECT_COUNT,
	.mr_iov_limit = PROVIDER_IOV_COUNT,
	.mr_cnt = PROVIDER_REGION_COUNT,
	.caps = DOMAIN_CAPS,
};

static bool holds(bool condition, const char *group, const char *field)
{
	if (!condition)
		FI_INFO(&provider, FI_LOG_CORE, "Cannot meet the hint %s->%s.\n", group, field);
	return condition;
}

/* Each of these tests one field of a struct of hints. */
#define AT_MOST(attr, field, offer) holds((attr)->field <= (offer).field, #attr, #field)
#define WITHIN(attr, field, bits)   holds(((attr)->field & ~(uint64_t)(bits)) == 0, #attr, #field)
#define UNSET_OR(attr, field, ours)                                                                \
	holds((attr)->field == 0 || (attr)->field == (ours), #attr, #field)
#define NAMED(attr, ours)                                                                          \
	holds((attr)->name == NULL || strcmp((attr)->name, ours) == 0, #attr, "name")

/* Programs often copy the endpoint's capabilities to both directions, so those are let through. */
static bool tx_acceptable(const struct fi_tx_attr *tx_attr)
{
	return WITHIN(tx_attr, caps, ALL_CAPS) && WITHIN(tx_attr, op_flags, INFO_TX_OP_FLAGS) &&
	       WITHIN(tx_attr, msg_order, tx_offer.msg_order) && WITHIN(tx_attr, comp_order, 0) &&
	       AT_MOST(tx_attr, inject_size, tx_offer) && AT_MOST(tx_attr, size, tx_offer) &&
	       AT_MOST(tx_attr, iov_limit, tx_offer) && AT_MOST(tx_attr, rma_iov_limit, tx_offer);
}

static bool rx_acceptable(const struct fi_rx_attr *rx_attr)
{
	return WITHIN(rx_attr, caps, ALL_CAPS) && WITHIN(rx_attr, op_flags, INFO_RX_OP_FLAGS) &&
	       WITHIN(rx_attr, msg_order, rx_offer.msg_order) && WITHIN(rx_attr, comp_order, 0) &&
	       AT_MOST(rx_attr, size, rx_offer) && AT_MOST(rx_attr, iov_limit, rx_offer);
}

static bool ep_acceptable(const struct fi_ep_attr *ep_attr)
{
	return UNSET_OR(ep_attr, type, FI_EP_RDM) && AT_MOST(ep_attr, protocol, ep_offer) &&
	       AT_MOST(ep_attr, protocol_version, ep_offer) &&
	       AT_MOST(ep_attr, max_msg_size, ep_offer) &&
	       AT_MOST(ep_attr, max_order_raw_size, ep_offer) &&
	       AT_MOST(ep_attr, max_order_war_size, ep_offer) &&
	       AT_MOST(ep_attr, max_order_waw_size, ep_offer) &&
	       WITHIN(ep_attr, mem_tag_format, ~TAG_RESERVED) &&
	       (ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT ||
		AT_MOST(ep_attr, tx_ctx_cnt, ep_offer)) &&
	       AT_MOST(ep_attr, rx_ctx_cnt, ep_offer) && AT_MOST(ep_attr, auth_key_size, ep_offer);
}

static bool domain_acceptable(const struct fi_domain_attr *domain_attr)
{
	return holds(device_named(domain_attr->name) != NULL, "domain_attr", "name") &&
	       WITHIN(domain_attr, caps, DOMAIN_CAPS) &&
	       AT_MOST(domain_attr, cq_data_size, domain_offer) &&
	       AT_MOST(domain_attr, cq_cnt, domain_offer) &&
	       AT_MOST(domain_attr, ep_cnt, domain_offer) &&
	       AT_MOST(domain_attr, max_ep_tx_ctx, domain_offer) &&
	       AT_MOST(domain_attr, max_ep_rx_ctx, domain_offer) &&
	       AT_MOST(domain_attr, max_ep_stx_ctx, domain_offer) &&
	       AT_MOST(domain_attr, max_ep_srx_ctx, domain_offer) &&
	       AT_MOST(domain_attr, cntr_cnt, domain_offer) &&
	       AT_MOST(domain_attr, mr_iov_limit, domain_offer) &&
	       AT_MOST(domain_attr, auth_key_size, domain_offer);
}

/* A region that peers reach is one buffer, and they name its bytes by their offsets. */
static bool domain_serves_one_sided(const struct fi_domain_attr *domain_attr)
{
	return domain_attr == NULL ||
	       (domain_attr->mr_mode != MR_BASIC && domain_attr->mr_iov_limit <= 1);
}

/* Shared memory reaches no other host, but is not refused for that: MPI always asks. */
bool info_acceptable(const struct fi_info *asked)
{
	const struct fi_fabric_attr *fabric_attr = asked->fabric_attr;

	return WITHIN(asked, caps, ALL_CAPS) &&
	       (asked->addr_format == FI_SOCKADDR || asked->addr_format == FI_SOCKADDR_IN6 ||
		UNSET_OR(asked, addr_format, FI_SOCKADDR_IN)) &&
	       (asked->tx_attr == NULL || tx_acceptable(asked->tx_attr)) &&
	       (asked->rx_attr == NULL || rx_acceptable(asked->rx_attr)) &&
	       (asked->ep_attr == NULL || ep_acceptable(asked->ep_attr)) &&
	       (asked->domain_attr == NULL || domain_acceptable(asked->domain_attr)) &&
	       holds(!(asked->caps & ONE_SIDED) || domain_serves_one_sided(asked->domain_attr),
		     "domain_attr", "mr_mode or mr_iov_limit") &&
	       (fabric_attr == NULL || NAMED(fabric_attr, PROVIDER_NAME));
}

uint64_t info_complete_caps(uint64_t caps)
{
	return (caps & ONE_SIDED) && !(caps & ONE_SIDED_WAYS) ? caps | ONE_SIDED_WAYS : caps;
}

/* A primary capability is given only if asked for, or if none of its sort is. */
static uint64_t caps_for(const struct fi_info *hints)
{
	uint64_t caps = hints->caps;

	if (caps == 0)
		return domain_serves_one_sided(hints->domain_attr)
			       ? ALL_CAPS
			       : ALL_CAPS & ~(ONE_SIDED | ONE_SIDED_WAYS | FI_RMA_EVENT);
	if (!(caps & (TWO_SIDED | ONE_SIDED)))
		caps |= caps & ONE_SIDED_WAYS ? ONE_SIDED : TWO_SIDED;
	if ((caps & TWO_SIDED) && !(caps & TWO_SIDED_WAYS))
		caps |= TWO_SIDED_WAYS;
	return info_complete_caps(caps) | DOMAIN_CAPS;
}

/* Keys of our own making cannot be guessed, so we make them unless the caller must choose. */
static void fill_one_sided(struct fi_domain_attr *attr, const struct fi_domain_attr *asked)
{
	attr->mr_iov_limit = 1;
	if (attr->mr_mode == 0 && (asked == NULL || (asked->mr_mode & FI_MR_PROV_KEY)))
		attr->mr_mode = FI_MR_PROV_KEY;
}

static void follow_domain_hints(struct fi_domain_attr *attr, const struct fi_domain_attr *asked)
{
	attr->av_type = asked->av_type;
	if (asked->threading != FI_THREAD_UNSPEC)
		attr->threading = asked->threading;
	if (asked->control_progress != FI_PROGRESS_UNSPEC)
		attr->control_progress = asked->control_progress;
	if (asked->data_progress != FI_PROGRESS_UNSPEC)
		attr->data_progress = asked->data_progress;
	if (asked->mr_mode == MR_BASIC || asked->mr_mode == MR_SCALABLE)
		attr->mr_mode = asked->mr_mode;
}

static void fill_attributes(struct fi_info *info, const struct fi_info *hints)
{
	info->caps = caps_for(hints);
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	if (hints->tx_attr != NULL)
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
	if (!(info->tx_attr->op_flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)))
		info->tx_attr->op_flags |= FI_INJECT_COMPLETE;
	if (hints->rx_attr != NULL)
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
	if (hints->ep_attr != NULL && hints->ep_attr->mem_tag_format != 0)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	/* Open MPI 4 asks for no level, and then uses its windows from several threads. */
	if (hints->caps & ONE_SIDED)
		info->domain_attr->threading = FI_THREAD_SAFE;
	if (hints->domain_attr != NULL)
		follow_domain_hints(info->domain_attr, hints->domain_attr);
	if (info->caps & ONE_SIDED)
		fill_one_sided(info->domain_attr, hints->domain_attr);
	if (hints->ep_attr != NULL && hints->ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT)
		info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
}

/* Names given to the call take the place of the hints' source or destination. */
static int find_addresses(const char *node, const char *service, uint64_t flags,
			  const struct fi_info *hints, int family, struct sockaddr_in6 *src,
			  struct sockaddr_in6 *dest)
{
	const bool named = node != NULL || service != NULL;
	const bool source = flags & FI_SOURCE;

	if (hints->src_addr != NULL && !(named && source) &&
	    !address_read(hints->src_addr, hints->src_addrlen, src))
		return -FI_ENODATA;
	if (hints->dest_addr != NULL && !(named && !source) &&
	    !address_read(hints->dest_addr, hints->dest_addrlen, dest))
		return -FI_ENODATA;
	return named ? address_resolve(node, service, source, family, source ? src : dest) : 0;
}

static int family_preferred(const struct fi_info *hints, const struct provider_settings *settings)
{
	if (hints->addr_format == FI_SOCKADDR_IN || hints->addr_format == FI_SOCKADDR_IN6)
		return hints->addr_format == FI_SOCKADDR_IN ? AF_INET : AF_INET6;
	return settings->family != AF_UNSPEC ? settings->family
					     : host_usual_family(settings->interface);
}

/* The hosts that the caller has named count for more than what is @preferred. */
static int family_settle(const struct fi_info *hints, int preferred, const struct sockaddr_in6 *src,
			 const struct sockaddr_in6 *dest)
{
	if (hints->addr_format == FI_SOCKADDR_IN6 || address_family(src) == AF_INET6 ||
	    address_family(dest) == AF_INET6)
		return AF_INET6;
	return address_family(src) == AF_INET || address_family(dest) == AF_INET ? AF_INET
										 : preferred;
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result)
{
	static const struct fi_info no_hints;
	struct provider_settings settings;
	struct sockaddr_in6 src = ADDRESS_ANY;
	struct sockaddr_in6 dest = { 0 };

	if (hints == NULL)
		hints = &no_hints;
	if (provider_settings(&settings) != 0 || !info_acceptable(hints))
		return -FI_ENODATA;

	int family = family_preferred(hints, &settings);

	if (find_addresses(node, service, flags, hints, family, &src, &dest) != 0)
		return -FI_ENODATA;
	family = family_settle(hints, family, &src, &dest);
	if (!holds(family == AF_INET || hints->addr_format != FI_SOCKADDR_IN, "info",
		   "addr_format"))
		return -FI_ENODATA;

	struct sockaddr_in6 written[2];
	struct fi_tx_attr tx = tx_offer;
	struct fi_rx_attr rx = rx_offer;
	struct fi_ep_attr ep = ep_offer;
	struct fi_domain_attr domain = domain_offer;
	struct fi_fabric_attr fabric = { .name = (char *)PROVIDER_NAME };
	struct fi_info info = {
		.addr_format = family == AF_INET6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN,
		.src_addr = &written[0],
		.src_addrlen = address_bytes(family),
		.dest_addr = dest.sin6_family != 0 ? &written[1] : NULL,
		.dest_addrlen = dest.sin6_family != 0 ? address_bytes(family) : 0,
		.tx_attr = &tx,
		.rx_attr = &rx,
		.ep_attr = &ep,
		.domain_attr = &domain,
		.fabric_attr = &fabric,
	};

	address_write(&src, family, info.src_addr, &info.src_addrlen);
	if (info.dest_addr != NULL)
		address_write(&dest, family, info.dest_addr, &info.dest_addrlen);
	domain.name =
		(char *)device_named(hints->domain_attr != NULL ? hints->domain_attr->name : NULL);
	domain.data_progress = settings.progress_thread ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	if (FI_VERSION_LT(version, FI_VERSION(1, 5)))
		domain.mr_mode = MR_SCALABLE;
	fill_attributes(&info, hints);
	if (!holds(settings.progress_thread || domain.data_progress != FI_PROGRESS_AUTO,
		   "domain_attr", "data_progress"))
		return -FI_ENODATA;
	*result = fi_dupinfo(&info);
	return *result != NULL ? 0 : -FI_ENOMEM;
}
