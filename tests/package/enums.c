/* SPDX-License-Identifier: BSD-3-Clause */
/* Structs hold these as integers, so no function of the library would lead abidiff to them. */
#include "core/sluice.h"

enum sluice_event_type abi_event_type;
enum sluice_limit abi_limit;
