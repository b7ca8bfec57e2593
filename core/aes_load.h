/* SPDX-License-Identifier: BSD-3-Clause */
/* Loading the module that has AES. */
#ifndef SLUICE_CORE_AES_LOAD_H
#define SLUICE_CORE_AES_LOAD_H

#include "drivers/driver.h"
#include "proto/seal/aes.h"

/* Open the back end @ops or, if that is null, the module's. Null on failure, with ENOMEM if apt. */
struct aes *aes_load(const struct aes_ops *ops, struct driver_error *error);

#endif
