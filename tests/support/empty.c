/* SPDX-License-Identifier: BSD-3-Clause */
/* A program in which no test runs, and which main() must therefore fail. */
#include "tests/support/suite.h"

Suite *test_suite(void)
{
	return suite_create("empty");
}
