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
	check_format("192.0.2.1", FI_FORMAT_UNSPEC, 56,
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
				 .job = 1,
				 .rank = 3};
	char text[WEFT_NAME_TEXT];

	assert_string_equal(weft_name_print(FI_FORMAT_UNSPEC, &name, text),
			    "weft:///0000000000000abc?rank=3");
}

UNIT_MAIN(cmocka_unit_test(formats),
	  cmocka_unit_test(only_reachable_names_are_valid),
	  cmocka_unit_test(bad_services_are_named),
	  cmocka_unit_test(the_secret_is_never_printed))
