/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/provider/node.h"

/* Starting libfabric takes longer than most tests, so it is done once, before they fork. */
static void libfabric_start(void)
{
	struct fi_param *params;
	int count;

	setenv("FI_LOG_LEVEL", "info", 1);
	setenv("FI_LOG_PROV", "sluice", 1);
	if (fi_getparams(&params, &count) == 0)
		fi_freeparams(params);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("provider");

	setenv("FI_SLUICE_IFACE", "lo", 1);
	libfabric_start();
	add_setup_cases(suite);
	add_transfer_cases(suite);
	add_peer_cases(suite);
	add_move_cases(suite);
	add_waiting_cases(suite);
	add_rma_cases(suite);
	add_atomic_cases(suite);
	add_counter_cases(suite);
	add_multi_cases(suite);
	add_source_cases(suite);
	add_delivery_cases(suite);
	add_eager_cases(suite);
	add_shared_cases(suite);
	return suite;
}
