/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/suite.h"

int main(void)
{
	SRunner *runner = srunner_create(test_suite());

	/* What a test prints must survive its failure. */
	(void)setvbuf(stdout, NULL, _IOLBF, 0);

	srunner_run_all(runner, CK_ENV);

	const int ran = srunner_ntests_run(runner);
	const int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	if (ran == 0)
		puts("No test ran. CK_RUN_CASE or CK_RUN_SUITE may name one that does not exist.");
	return ran > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
