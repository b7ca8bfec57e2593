/* SPDX-License-Identifier: BSD-3-Clause */
/* The one name that the module exports. */
#include "proto/seal/aes.h"

const struct aes_ops *const sluice_aes = &AES_BACK_END;
