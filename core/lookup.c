/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/lookup.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/endpoint.h"

void lookup_drop(struct lookup *lookup)
{
	if (atomic_fetch_sub(&lookup->refs, 1) == 1)
		free(lookup);
}

static void lookup_run(struct lookup *lookup)
{
	const int name_len = (int)strcspn(lookup->text, ":");
	char name[LOOKUP_TEXT_BYTES];

	(void)snprintf(name, sizeof(name), "%.*s", name_len, lookup->text);

	const int err = inet_resolve(name, &lookup->hosts);

	if (err != 0)
		lookup->fault = gai_strerror(err);
	atomic_store_explicit(&lookup->done, true, memory_order_release);
}

static void *lookup_main(void *lookup)
{
	pthread_setname_np(pthread_self(), "sluice-lookup");
	lookup_run(lookup);
	lookup_drop(lookup);
	return NULL;
}

/* Nothing waits for the thread, so its code must stay even if the program unloads us. */
static void code_pin(void)
{
	static const char anchor;
	Dl_info info;

	if (dladdr(&anchor, &info) != 0 &&
	    dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == NULL)
		(void)dlerror();
}

struct lookup *lookup_start(const char *text)
{
	static pthread_once_t pinned = PTHREAD_ONCE_INIT;
	struct lookup *lookup = calloc(1, sizeof(*lookup));
	pthread_t thread;

	if (lookup == NULL)
		return NULL;
	(void)snprintf(lookup->text, sizeof(lookup->text), "%s", text);
	atomic_init(&lookup->refs, 2);
	pthread_once(&pinned, code_pin);
	if (thread_start(&thread, NULL, OWN_STACK_BYTES, lookup_main, lookup) == 0) {
		pthread_detach(thread);
	} else {
		atomic_store(&lookup->refs, 1);
		lookup_run(lookup);
	}
	return lookup;
}
