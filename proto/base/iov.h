/* SPDX-License-Identifier: BSD-3-Clause */
/* Copying to and from the middle of a gather list. */
#ifndef SLUICE_PROTO_BASE_IOV_H
#define SLUICE_PROTO_BASE_IOV_H

#include <sys/uio.h>

#include "proto/base/base.h"

/* Copy @len bytes to @to, from @offset bytes into a gather list that has that many. */
void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len);

/* The reverse. */
void iov_scatter(const struct iovec *iov, uint64_t offset, const uint8_t *from, size_t len);

#endif
