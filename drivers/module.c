/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void *module_load(const char *name, bool driver, struct driver_error *error)
{
	/* Neither DPDK nor OpenSSL can start twice, so a module stays. */
	const int flags = RTLD_NOW | RTLD_NODELETE | (driver ? RTLD_GLOBAL : RTLD_LOCAL);
	char path[PATH_MAX];

	(void)snprintf(path, sizeof(path), MODULE_FOLDER "/libsluice-%s-" SLUICE_VERSION ".so",
		       name);

	const char *file = basename(path);
	void *module = dlopen(file, flags);

	/* A static program gives the loader no hint of where Sluice is installed. */
	if (module == NULL && access(path, F_OK) == 0)
		module = dlopen(path, flags);
	if (module == NULL)
		(void)driver_fail(
			error, -ENOTSUP,
			"Cannot load the %s: %.256s. Install %s and the "
			"libraries that it needs, or add their folder to LD_LIBRARY_PATH.",
			driver ? "device's driver" : "cipher", dlerror(), file);
	return module;
}
