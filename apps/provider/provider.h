/* SPDX-License-Identifier: BSD-3-Clause */
/* The libfabric provider: what it promises, and what all of its objects share. */
#ifndef SLUICE_APPS_PROVIDER_PROVIDER_H
#define SLUICE_APPS_PROVIDER_PROVIDER_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#define PROVIDER_NAME "sluice"

/* fi_getinfo() states these before any device is open. Enabling checks them against Sluice's. */
#define PROVIDER_INJECT_BYTES  8192
#define PROVIDER_MESSAGE_BYTES (UINT64_C(1) << 46)
#define PROVIDER_IOV_COUNT     32
#define PROVIDER_QUEUE_SIZE    262144
#define PROVIDER_MAX_PEERS     500000
#define PROVIDER_REGION_COUNT  65536

/*
 * The top of Sluice's tag is ours. One bit keeps untagged messages apart from tagged ones, and one,
 * which every receive ignores, says that the immediate value is remote CQ data.
 */
#define TAG_UNTAGGED (UINT64_C(1) << 63)
#define TAG_HAS_DATA (UINT64_C(1) << 62)
#define TAG_RESERVED (TAG_UNTAGGED | TAG_HAS_DATA)

#define likely(x)   __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define COUNT_OF(array)			(sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))

#define US_NS ((uint64_t)1000)
#define MS_NS (1000 * US_NS)
#define NEVER UINT64_MAX

extern struct fi_provider provider;

struct provider_settings {
	int family;	       /* AF_UNSPEC leaves it to the host */
	const char *interface; /* or null */
	uint64_t timeout_ns;
	uint32_t max_peers;
	uint32_t max_unmatched; /* or zero for Sluice's default */
	uint32_t eager_bytes;
	bool is_patient; /* the timeout spares a peer that is only stopped */
	bool progress_thread;
	bool yields;
	bool has_keys;
};

/* Tell libfabric of the FI_SLUICE_ variables; and read them, with -FI_EINVAL if any is wrong. */
void provider_define_settings(void);
int provider_settings(struct provider_settings *settings);

/* Say why something fails: in libfabric's log, or on stderr if that would not show a warning. */
void provider_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));

uint64_t provider_now_ns(void);

/* The strerror() of both kinds of queue. */
const char *provider_strerror(int err, char *buf, size_t len);

/*
 * Callers jump through the tables unchecked, so a slot that we do not serve holds REFUSED. It reads
 * no argument, and its result suits both int and ssize_t.
 */
ssize_t provider_refuse(void);
#define REFUSED ((void *)provider_refuse)

#define FID_OPS(close_fn, bind_fn, control_fn)                                                     \
	{                                                                                          \
		.size = sizeof(struct fi_ops), .close = (close_fn), .bind = (bind_fn),             \
		.control = (control_fn), .ops_open = REFUSED, .ops_set = REFUSED,                  \
	}

#endif
