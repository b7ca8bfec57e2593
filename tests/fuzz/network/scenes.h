/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_TESTS_FUZZ_NETWORK_SCENES_H
#define SLUICE_TESTS_FUZZ_NETWORK_SCENES_H

#include "tests/fuzz/fuzz.h"

scene_fn scene_netlink, scene_frame;

#endif
