/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_TESTS_SUPPORT_SUITE_H
#define SLUICE_TESTS_SUPPORT_SUITE_H

#include <check.h>

/* Each test program defines this. CK_RUN_CASE and Check's other variables work as usual. */
Suite *test_suite(void);

#endif
