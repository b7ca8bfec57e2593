/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_TESTS_FUZZ_DAEMON_SCENES_H
#define SLUICE_TESTS_FUZZ_DAEMON_SCENES_H

#include "apps/sluiced/settings.h"
#include "tests/fuzz/fuzz.h"

scene_fn scene_requests, scene_answers;

/* Where to listen, in a scratch folder that lasts as long as the process. */
const struct sockaddr_un *scratch_socket(void);

#endif
