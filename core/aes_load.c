/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/aes_load.h"

#include <dlfcn.h>
#include <errno.h>

#include "drivers/module.h"

struct aes *aes_load(const struct aes_ops *ops, struct driver_error *error)
{
	const char *why = "The cipher's module is of another build. Install Sluice again.";

	if (ops == NULL) {
		void *module = module_load("aes", false, error);

		if (module == NULL)
			return NULL;

		const struct aes_ops *const *exported = dlsym(module, AES_MODULE_SYMBOL);

		ops = exported != NULL ? *exported : NULL;
	}

	errno = 0;

	struct aes *aes = ops != NULL ? ops->open(&why) : NULL;

	if (aes == NULL)
		(void)driver_fail(error, -ENOTSUP, "%s", why);
	return aes;
}
