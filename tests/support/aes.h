/* SPDX-License-Identifier: BSD-3-Clause */
/* Every back end of AES-GCM that this build could compile, for a test that has `all_aes`. */
#ifndef SLUICE_TESTS_SUPPORT_AES_H
#define SLUICE_TESTS_SUPPORT_AES_H

#include "proto/seal/aes.h"

static const struct aes_ops *const aes_back_ends[] = { AES_BACK_ENDS };

#define AES_BACK_END_COUNT ((int)(sizeof(aes_back_ends) / sizeof(aes_back_ends[0])))

#endif
