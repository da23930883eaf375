/* Settings as people type them. */
#include "base/settings.h"

#include "unit.h"

#define VARIABLE "FI_WEFT_SAMPLE"
#define MEBI (UINT64_C(1) << 20)

struct sample {
	const char *text;
	uint64_t value;
};

static char why[WEFT_REASON_SIZE];

static void check_refusal(int status, const char *variable, const char *text)
{
	if (status != -FI_EINVAL)
		fail_msg("%s=\"%s\" gave %d", variable, text, status);
	assert_non_null(strstr(why, variable));
	assert_non_null(strstr(why, text));
	assert_non_null(strstr(why, "it takes"));
}

static int read_number(const char *text, uint64_t *value)
{
	setenv(VARIABLE, text, 1);
	return weft_setting_number("sample", 2, MEBI * MEBI, value, why);
}

static void sizes(void **state)
{
	static const struct sample samples[] = {
		{"2", 2},
		{"010", 10},
		{"0x40", 64},
		{"64k", 65536},
		{"64K", 65536},
		{"64 MiB", 64 * MEBI},
		{"64mb", 64 * MEBI},
		{"\t1.5 GiB\n", 1536 * MEBI},
		{".5m", MEBI / 2},
		{"100 bytes", 100},
		{"1T", MEBI * MEBI},
		{"", 7},
		{"  ", 7},
	};

	for (size_t i = 0; i < weft_count(samples); i++) {
		uint64_t value = 7;

		assert_int_equal(read_number(samples[i].text, &value), 0);
		assert_int_equal(value, samples[i].value);
	}
}

static void bad_sizes(void **state)
{
	static const char *const texts[] = {
		"banana", "1",	    "2T",	 "-5",
		"64kk",	  "64 k b", "k",	 "2.5",
		"1e6",	  "1,000",  "16777217T", "18446744073709551620",
		"0x",	  "5s",	    "%s%n"};

	for (size_t i = 0; i < weft_count(texts); i++) {
		uint64_t value = 7;

		check_refusal(read_number(texts[i], &value), VARIABLE,
			      texts[i]);
		assert_int_equal(value, 7);
	}
}

static void durations(void **state)
{
	static const struct sample samples[] = {
		{"30", 30 * WEFT_SECOND},     {"0", 0},
		{"500ms", 500 * WEFT_MS},     {"0.25", 250 * WEFT_MS},
		{"1.5 S", 1500 * WEFT_MS},    {"2 min", 120 * WEFT_SECOND},
		{"24h", 86400 * WEFT_SECOND},
	};
	static const char *const bad[] = {"soon", "25h", "-1", "5k", "1m30s"};
	uint64_t value;

	for (size_t i = 0; i < weft_count(samples); i++) {
		setenv(VARIABLE, samples[i].text, 1);
		assert_int_equal(weft_setting_duration("sample", &value, why),
				 0);
		assert_int_equal(value, samples[i].value);
	}
	for (size_t i = 0; i < weft_count(bad); i++) {
		setenv(VARIABLE, bad[i], 1);
		check_refusal(weft_setting_duration("sample", &value, why),
			      VARIABLE, bad[i]);
	}
}

static void switches(void **state)
{
	static const struct sample samples[] = {
		{"ON", 1},  {"1", 1}, {" Yes ", 1}, {"true", 1},
		{"Off", 0}, {"0", 0}, {"n", 0},	    {"FALSE", 0}};
	static const char *const bad[] = {"banana", "2", "o", "on y"};
	int value;

	for (size_t i = 0; i < weft_count(samples); i++) {
		value = -1;
		setenv(VARIABLE, samples[i].text, 1);
		assert_int_equal(weft_setting_switch("sample", &value, why), 0);
		assert_int_equal(value, samples[i].value);
	}
	for (size_t i = 0; i < weft_count(bad); i++) {
		setenv(VARIABLE, bad[i], 1);
		check_refusal(weft_setting_switch("sample", &value, why),
			      VARIABLE, bad[i]);
	}
}

static void text_must_fit(void **state)
{
	char value[4] = "";

	setenv(VARIABLE, " abc ", 1);
	assert_int_equal(weft_setting_text("sample", value, sizeof(value), why),
			 0);
	setenv(VARIABLE, "abcd", 1);
	check_refusal(weft_setting_text("sample", value, sizeof(value), why),
		      VARIABLE, "abcd");
	assert_string_equal(value, "abc");
}

static int read_all(const char *variable, const char *text,
		    struct weft_settings *settings)
{
	int status;

	setenv(variable, text, 1);
	status = weft_settings_read(settings, why);
	unsetenv(variable);
	return status;
}

static void port_ranges(void **state)
{
	static const char *const good[] = {"5000-5010", "5000 - 5010",
					   "5000:5010", "5000..5010"};
	static const char *const bad[] = {"0",	   "5010-5000", "5000-",
					  "-5000", "1-65536",	"5000-5010x"};
	const char *variable = "FI_WEFT_PORT_RANGE";
	struct weft_settings settings;

	for (size_t i = 0; i < weft_count(good); i++) {
		assert_int_equal(read_all(variable, good[i], &settings), 0);
		assert_int_equal(settings.first_port, 5000);
		assert_int_equal(settings.last_port, 5010);
	}
	for (size_t i = 0; i < weft_count(bad); i++)
		check_refusal(read_all(variable, bad[i], &settings), variable,
			      bad[i]);
}

static void defaults(void **state)
{
	struct weft_settings settings;

	clearenv();
	assert_int_equal(read_all("FI_WEFT_ATOMICS", "CPU", &settings), 0);
	assert_true(settings.cpu_atomics);
	assert_int_equal(settings.timeout, 30 * WEFT_SECOND);
	assert_int_equal(settings.unexpected_limit, 64 * MEBI);
	check_refusal(read_all("FI_WEFT_TIMEOUT", "1ms", &settings),
		      "FI_WEFT_TIMEOUT", "1ms");
}

UNIT_MAIN(cmocka_unit_test(sizes), cmocka_unit_test(bad_sizes),
	  cmocka_unit_test(durations), cmocka_unit_test(switches),
	  cmocka_unit_test(text_must_fit), cmocka_unit_test(port_ranges),
	  cmocka_unit_test(defaults))
