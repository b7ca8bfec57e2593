/* SPDX-License-Identifier: BSD-3-Clause */
/* fi_getinfo(): what we offer, narrowed by the caller's hints. */
#ifndef SLUICE_APPS_PROVIDER_INFO_H
#define SLUICE_APPS_PROVIDER_INFO_H

#include "apps/provider/provider.h"

#define INFO_TX_OP_FLAGS                                                                           \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                   \
	 FI_DELIVERY_COMPLETE)
#define INFO_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* @caps, with every direction of RMA and atomics if it has those and names no direction. */
uint64_t info_complete_caps(uint64_t caps);

/* Whether we can do all that @asked describes. If not, the log says why. */
bool info_acceptable(const struct fi_info *asked);

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result);

#endif
