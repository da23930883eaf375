/* Addresses.  Nothing here connects, or asks a name server. */
#include "cm/name.h"

#include "unit.h"

static char why[WEFT_REASON_SIZE];

static struct weft_name resolve(const char *node, const char *service)
{
	struct weft_name name;

	assert_int_equal(
		weft_name_resolve(node, service, AF_UNSPEC, true, &name, why),
		0);
	return name;
}

static void check_format(const char *node, uint32_t format, size_t length,
			 const char *printed)
{
	struct weft_name name = resolve(node, "7000"), back;
	union weft_address address;
	char text[WEFT_NAME_TEXT];

	assert_int_equal(weft_name_export(format, &name, &address), length);
	assert_int_equal(weft_name_import(format, &address, length - 1, &back),
			 0);
	assert_int_equal(weft_name_import(format, &address, SIZE_MAX, &back),
			 length);
	assert_true(weft_name_equal(&name, &back));
	assert_string_equal(weft_name_print(format, &name, text), printed);
}

static void formats(void **state)
{
	check_format("192.0.2.1", FI_FORMAT_UNSPEC, 48,
		     "weft://192.0.2.1:7000");
	check_format("192.0.2.1", FI_SOCKADDR, 16,
		     "fi_sockaddr_in://192.0.2.1:7000");
	check_format("2001:db8::1", FI_SOCKADDR, 28,
		     "fi_sockaddr_in6://[2001:db8::1]:7000");
	check_format("::1", FI_SOCKADDR_IN6, 28,
		     "fi_sockaddr_in6://[::1]:7000");
}

static bool is_valid(const char *node, const char *service)
{
	struct weft_name name = resolve(node, service);

	return weft_name_is_valid(&name);
}

static void only_reachable_names_are_valid(void **state)
{
	struct weft_name name = resolve("192.0.2.1", "1");

	assert_true(is_valid("127.0.0.1", "65535"));
	assert_false(is_valid("127.0.0.1", NULL));
	assert_false(is_valid(NULL, "7000"));
	assert_false(is_valid("::", "7000"));
	name.secret = 1;
	assert_false(weft_name_is_valid(&name));
	name.by_service = 0;
	assert_false(weft_name_is_valid(&name));
	name.endpoint = 1;
	assert_true(weft_name_is_valid(&name));
}

static void bad_services_are_named(void **state)
{
	static const char *const services[] = {"65536", "-1", "4294967297"};
	struct weft_name name;

	for (size_t i = 0; i < weft_count(services); i++) {
		assert_int_equal(weft_name_resolve("127.0.0.1", services[i],
						   AF_INET, true, &name, why),
				 -FI_EINVAL);
		assert_non_null(strstr(why, services[i]));
	}
}

static void the_secret_is_never_printed(void **state)
{
	struct weft_name name = {.version = WEFT_NAME_VERSION,
				 .endpoint = 0xabc,
				 .secret = UINT64_MAX,
				 .form = WEFT_NAME_IN_JOB,
				 .job = 1,
				 .rank = 3};
	char text[WEFT_NAME_TEXT];

	assert_string_equal(weft_name_print(FI_FORMAT_UNSPEC, &name, text),
			    "weft:///0000000000000abc?rank=3");
}

/* `kept` has a bit for each address that the name should hold. */
static void check_packing(uint64_t job, const char *const *nodes,
			  unsigned int kept)
{
	struct weft_name name = {.version = WEFT_NAME_VERSION,
				 .port = 1,
				 .endpoint = UINT64_MAX};
	struct weft_ips given = {0}, back;
	size_t count = 0;

	for (; *nodes; nodes++)
		given.ip[given.count++] = resolve(*nodes, "1").ip;
	weft_name_set_job(&name, job, 7);
	weft_name_set_ips(&name, &given);
	weft_name_ips(&name, &back);
	for (size_t i = 0; i < given.count; i++)
		if (kept >> i & 1)
			assert_memory_equal(&back.ip[count++], &given.ip[i],
					    sizeof(*given.ip));
	assert_int_equal(back.count, count);
	assert_true(weft_name_is_valid(&name) && name.endpoint == UINT64_MAX);
	assert_true(weft_name_job(&name) == job && (!job || name.rank == 7));
}

static void a_name_holds_the_best_addresses_that_fit(void **state)
{
	static const char full[] = "2001:db8:1:2:3:4:5:6";
	const char *const v4[] = {"192.0.2.1", "10.0.0.1", "172.17.0.1",
				  "10.0.1.0",  "10.0.2.1", "10.0.3.1",
				  NULL};
	const char *const mixed[] = {full,	  "2001:db8:7:8:9:a:b:c",
				     "192.0.2.1", "fd00::1",
				     "10.0.0.1",  NULL};

	check_packing(0, v4, 0x1f);
	check_packing(UINT64_MAX, v4, 0x7);
	check_packing(0, mixed, 0xd);
	check_packing(3, mixed, 0x1);
	check_packing(0, (const char *[]){"2001:db8::1", "fd00:0:0:5::", NULL},
		      0x3);
	check_packing(0, (const char *[]){"::1", NULL}, 0x1);
}

UNIT_MAIN(cmocka_unit_test(a_name_holds_the_best_addresses_that_fit),
	  cmocka_unit_test(formats),
	  cmocka_unit_test(only_reachable_names_are_valid),
	  cmocka_unit_test(bad_services_are_named),
	  cmocka_unit_test(the_secret_is_never_printed))
