/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks that do what a program would, and show what the library says of it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "apps/doctor/doctor.h"
#include "core/aes_load.h"
#include "core/key_file.h"
#include "core/sluice.h"
#include "drivers/driver.h"

void check_driver(struct exam *exam)
{
	struct driver_error error;

	if (host_root[0] || driver_load(exam->string, &error) == 0)
		return;
	exam_find(exam, VERDICT_FAIL, "%s", error.text);
	exam->may_open = false;
}

/* No address is safe to make up: another host may have it. */
static bool lacks_address(const struct exam *exam)
{
	const char *kind = exam->device.kind;

	return (strcmp(kind, "pci") == 0 || strcmp(kind, "dpdk") == 0) &&
	       !strstr(exam->string, ",ip=");
}

void check_open(struct exam *exam)
{
	const struct sluice_options options = { .size = sizeof(options), .device = exam->string };
	char address[SLUICE_ADDRESS_MAX] = "";
	struct sluice_endpoint *ep;
	struct sluice_error error;

	if (!exam->may_open)
		return;
	if (lacks_address(exam)) {
		exam_find(exam, VERDICT_WARN, "not tried; to have it opened, add its ip=A/N");
		return;
	}

	const int err = sluice_open(&options, &ep, &error);

	if (err < 0) {
		/* A device that is in use has nothing wrong with it. */
		exam_find(exam, err == -EBUSY ? VERDICT_WARN : VERDICT_FAIL, "%s", error.text);
		return;
	}
	exam->opened = true;
	sluice_address(ep, address, sizeof(address));
	sluice_close(ep, 0);
	exam_find(exam, VERDICT_OK, "opened at %s, and closed", address);
	exam->warned = error.text[0] != '\0';
	if (exam->warned)
		exam_find(exam, VERDICT_WARN, "%s", error.text);
}

void check_keys(struct exam *exam)
{
	const char *path = exam->string;
	const char *log = getenv("SLUICE_KEY_LOG");
	struct driver_error error;
	struct keyring *ring = NULL;
	struct aes *aes = NULL;
	const int err = key_file_choose(&path, &error);

	if (!path && err == 0)
		return;
	if (err == 0 && key_file_read(path, &ring, &error) == 0)
		aes = aes_load(NULL, &error);
	if (aes) {
		exam_find(exam, VERDICT_OK, "the file %s has %zu key%s; connects offer %s", path,
			  ring->count, ring->count == 1 ? "" : "s", ring->keys[0].name);
		aes->ops->close(aes);
	} else {
		exam_find(exam, VERDICT_FAIL, "%s", error.text);
	}
	key_file_drop(ring);
	if (log && log[0])
		exam_find(exam, VERDICT_WARN,
			  "SLUICE_KEY_LOG is set, so whoever reads that file can read and forge "
			  "packets");
}
