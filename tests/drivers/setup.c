/* SPDX-License-Identifier: BSD-3-Clause */
/* Device strings, local addresses, and the sentences that refuse them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "tests/drivers/bed.h"

static const char *const pairs[] = { "ring:link", "memif:link" };
static struct end a, b;

static const struct {
	const char *device;
	const char *address;
	int err;
	const char *words;
} refusals[] = {
	{ NULL, NULL, -EINVAL, "missing" },
	{ "", NULL, -ENODEV, "ring:NAME, memif:PATH" },
	{ "pigeon:loft", NULL, -ENODEV, "\"pigeon\"" },
	{ "%s%n", NULL, -ENODEV, "\"%s%n\"" },
	{ "ring", NULL, -EINVAL, "ring:NAME" },
	{ "memif:,mtu=1500", NULL, -EINVAL, "memif:PATH" },
	{ "ring:a,speed=9", NULL, -EINVAL, "\"speed\"" },
	{ "ring:a,=9", NULL, -EINVAL, "mtu=BYTES" },
	{ "ring:a,mtu", NULL, -EINVAL, "576 to 9000" },
	{ "ring:a,mtu=", NULL, -EINVAL, "576 to 9000" },
	{ "ring:a,mtu=575", NULL, -EINVAL, "\"575\"" },
	{ "ring:a,mtu=9001", NULL, -EINVAL, "\"9001\"" },
	{ "ring:a,mtu=67036", NULL, -EINVAL, "\"67036\"" },
	{ "ring:a,mtu=1500x", NULL, -EINVAL, "\"1500x\"" },
	{ "ring:a,mtu=9=1500", NULL, -EINVAL, "\"9=1500\"" },
	{ "shm,copies=0", NULL, -EINVAL, "copies= 1 or 2" },
	{ "udp,copies=1", NULL, -EINVAL, "\"copies\"" },
	{ "udp,dscp=64", NULL, -EINVAL, "0 to 63" },
	{ "ring:a,dscp=1", NULL, -EINVAL, "\"dscp\"" },
	{ "udp,vlan=7", NULL, -EINVAL, "\"vlan\"" },
	{ "dpdk:net_null0,vlan=0", NULL, -EINVAL, "1 to 4094" },
	{ "dpdk:net_null0,vlan=4095", NULL, -EINVAL, "1 to 4094" },
	{ "ring:a", "10.0.0.1:65536", -EINVAL, "IPv4:port" },
	{ "ring:a", "10.0.0.256:1", -EINVAL, "\"10.0.0.256:1\"" },
	{ "ring:a", "7000", -EINVAL, "IPv4:port" },
	{ "memif:absent/link", NULL, -ENOENT, "directory that exists" },
};

START_TEST(a_bad_string_is_explained)
{
	bed_expect_refusal(refusals[_i].device, refusals[_i].address, refusals[_i].err,
			   refusals[_i].words);
}
END_TEST

START_TEST(long_strings_are_refused)
{
	char text[2048];

	(void)snprintf(text, sizeof(text), "ring:%0*d", 2000, 0);
	bed_expect_refusal(text, NULL, -EINVAL, "too long");
	bed_expect_refusal("ring:a", text + strlen("ring:"), -EINVAL, "IPv4:port");
	(void)snprintf(text, sizeof(text), "ring:%0*d", 128, 0);
	bed_expect_refusal(text, NULL, -ENAMETOOLONG, "127 bytes");
	(void)snprintf(text, sizeof(text), "memif:/%0*d", 107, 0);
	bed_expect_refusal(text, NULL, -ENAMETOOLONG, "107 bytes");
}
END_TEST

START_TEST(a_pair_chooses_distinct_addresses)
{
	static const char *const cases[][4] = {
		{ NULL, "", "10.0.0.2:49152", "10.0.0.3:49153" },
		{ ":7000", NULL, "10.0.0.1:7000", "10.0.0.3:49153" },
		{ NULL, ":7000", "10.0.0.2:49152", "10.0.0.1:7000" },
		{ "0.0.0.0:7000", ":7000", "10.0.0.1:7000", "10.0.0.2:7000" },
		{ "192.0.2.1:49153", "192.0.2.1:0", "192.0.2.1:49153", "192.0.2.1:49154" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		end_open(&a, pairs[_i], cases[i][0]);
		end_open(&b, pairs[_i], cases[i][1]);
		ck_assert_str_eq(end_address(&a), cases[i][2]);
		ck_assert_str_eq(end_address(&b), cases[i][3]);
		ends_join(&a, &b);
		ends_close(&a, &b);
	}

	end_open(&a, pairs[_i], ":7000");
	end_aim(&a, ":7000");
	ck_assert_mem_eq(&a.route.addr, &a.drv->addr, sizeof(a.route.addr));
	end_close(&a);
}
END_TEST

START_TEST(a_pair_refuses_a_clash_or_a_third_and_carries_on)
{
	end_open(&a, pairs[_i], "10.0.0.1:7000");
	bed_expect_refusal(pairs[_i], "10.0.0.1:7000", -EADDRINUSE, "same address");
	end_open(&b, pairs[_i], NULL);
	bed_expect_refusal(pairs[_i], NULL, -EBUSY, "both are open");
	ends_join(&a, &b);
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_ring_has_one_mtu)
{
	end_open(&a, "ring:link,mtu=2000", NULL);
	bed_expect_refusal("ring:link", NULL, -EINVAL, "mtu=2000");
	end_close(&a);
}
END_TEST

START_TEST(running_out_of_ports_is_explained_and_passes)
{
	struct driver *drivers[1024];
	struct driver_error error;
	size_t count = 0;

	for (; count < 1024; count++) {
		char device[32];

		(void)snprintf(device, sizeof(device), "ring:%zu,mtu=576", count / 2);
		if (driver_open(device, NULL, &drivers[count], &error) < 0)
			break;
	}
	ck_assert_uint_lt(count, 1024);
	ck_assert_ptr_nonnull(strstr(error.text, "Close some endpoints"));
	while (count-- > 0)
		drivers[count]->ops->close(drivers[count]);
	ends_open(&a, &b, "ring:link");
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_device_string_is_read_without_opening_it)
{
	ck_assert_int_eq(driver_check("pci:fffe:ff:1f.7,ip=198.18.0.1/24,endpoints=64", NULL), 0);
	ck_assert_int_eq(driver_check("udp,endpoints=65", NULL), -EINVAL);
	ck_assert_int_eq(driver_check("udp,endpoints=0", NULL), -EINVAL);
	ck_assert_int_eq(driver_check("absent", NULL), -ENODEV);
	ck_assert_int_eq(driver_endpoints("udp,endpoints=3"), 3);
	ck_assert_int_eq(driver_endpoints("udp"), 1);
	ck_assert_int_eq(driver_endpoints(NULL), 1);
	bed_expect_refusal("udp,endpoints=3", NULL, -ENOTSUP, "no hardware queues");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("setup");
	TCase *tcase = bed_case(suite, "setup");

	tcase_add_loop_test(tcase, a_bad_string_is_explained, 0,
			    sizeof(refusals) / sizeof(refusals[0]));
	tcase_add_test(tcase, long_strings_are_refused);
	tcase_add_loop_test(tcase, a_pair_chooses_distinct_addresses, 0, 2);
	tcase_add_loop_test(tcase, a_pair_refuses_a_clash_or_a_third_and_carries_on, 0, 2);
	tcase_add_test(tcase, a_ring_has_one_mtu);
	tcase_add_test(tcase, running_out_of_ports_is_explained_and_passes);
	tcase_add_test(tcase, a_device_string_is_read_without_opening_it);
	return suite;
}
