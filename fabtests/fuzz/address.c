/* Addresses and settings, as an application or its user may give them. */
#include "base/settings.h"
#include "cm/av_table.h"
#include "input.h"

static void use_name(uint32_t format, const struct weft_name *name)
{
	union weft_address address;
	char text[WEFT_NAME_TEXT];
	size_t length = weft_name_export(format, name, &address);
	struct weft_name back;
	struct weft_av_table table;
	fi_addr_t number;

	REQUIRE(weft_name_import(format, &address, length, &back) == length);
	REQUIRE(weft_name_equal(name, &back));
	REQUIRE(strstr(weft_name_print(format, name, text), "://"));
	if (!weft_name_is_valid(name))
		return;
	REQUIRE(name->endpoint || name->port);
	weft_av_table_init(&table);
	REQUIRE(!weft_av_table_insert(&table, name, &number));
	REQUIRE(weft_av_table_find(&table, &back) == number);
	weft_av_table_destroy(&table);
}

static void as_bytes(const struct input *input, uint32_t format)
{
	struct weft_name name;
	size_t length =
		weft_name_import(format, input->data, input->size, &name);

	REQUIRE(length <= input->size);
	if (length)
		use_name(format, &name);
}

/* Numeric, so that no name server is asked. */
static void as_node_and_service(char *text, uint32_t format)
{
	char why[WEFT_REASON_SIZE] = "";
	const char *node = strsep(&text, " ");
	struct weft_name name;

	if (text && text[strspn(text, "0123456789+-")])
		return;
	if (weft_name_resolve(node, text, weft_format_family(format), true,
			      &name, why))
		REQUIRE(*why);
	else
		use_name(format, &name);
}

static void as_setting(const char *text, const char *variable)
{
	char why[WEFT_REASON_SIZE] = "", entry[256];
	struct weft_settings settings;

	/* setenv would keep every value for ever. */
	snprintf(entry, sizeof(entry), "%s=%s", variable, text);
	putenv(entry);
	if (weft_settings_read(&settings, why))
		REQUIRE(strstr(why, variable));
	else
		REQUIRE(settings.timeout &&
			settings.first_port <= settings.last_port);
	unsetenv(variable);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint32_t formats[] = {FI_FORMAT_UNSPEC, FI_SOCKADDR,
					   FI_SOCKADDR_IN, FI_SOCKADDR_IN6};
	static const char *const variables[] = {
		"FI_WEFT_TIMEOUT", "FI_WEFT_UNEXPECTED_LIMIT", "FI_WEFT_STATS",
		"FI_WEFT_PORT_RANGE"};
	struct input input = {data, size};
	unsigned int kind = choose(&input, weft_count(formats));
	char *text = strndup((const char *)input.data, input.size);

	as_bytes(&input, formats[kind]);
	as_setting(text, variables[kind]);
	as_node_and_service(text, formats[kind]);
	free(text);
	return 0;
}
