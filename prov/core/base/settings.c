#include "base/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <strings.h>

#include "base/log.h"

enum {
	VALUE_SIZE = 64
};

static const struct {
	const char *name, *help;
} variables[] = {
	{"transport", "Transports in order of preference, separated by commas "
		      "(default: shm,verbs,ucx,tcp)"},
	{"transport_path",
	 "Folders searched first for libweft-NAME.so, separated by colons"},
	{"provider_name",
	 "Answer under this provider's name, such as tcp, in its place and not "
	 "as weft, for middleware with a fixed list of names (default: weft)"},
	{"stats", "Print each endpoint's traffic on standard error when it "
		  "closes (default: off)"},
	{"iface",
	 "Network interfaces or IP addresses on which other hosts reach this "
	 "one, separated by commas; tcp uses several as rails (default: all "
	 "that are up, the default route's first, and no rails)"},
	{"rails", "Most NICs that carry one peer's traffic, from 1 to 8 "
		  "(default: 4)"},
	{"port_range", "TCP ports on which endpoints listen, as FIRST-LAST "
		       "(default: any)"},
	{"atomics", "auto: a network transport listed alone does integer "
		    "atomics itself; cpu: the CPU always does (default: auto)"},
	{"timeout", "Time after which a peer that cannot be reached has failed "
		    "(default: 30s)"},
	{"stall_warning", "Log operations that have waited this long; 0 for "
			  "never (default: 10s)"},
	{"unexpected_limit", "Memory per endpoint for messages that arrive "
			     "before their receive (default: 64MiB)"},
	{"backlog_limit", "Memory per endpoint for sends that wait for their "
			  "receive (default: 6GiB)"},
	{"mr_cache_size",
	 "Memory per domain that stays registered with RDMA devices for "
	 "buffers without a descriptor; 0 for none (default: half of the "
	 "host's memory per processor, within a quarter of ulimit -l)"},
	{"mr_cache_monitor",
	 "auto: the cache relies on userfaultfd only on kernels without guard "
	 "regions; userfaultfd: on all, for programs that put no guard region "
	 "over a buffer (default: auto)"},
	{"share_regions",
	 "Regions that local peers map. auto: shared files that are sealed "
	 "against shrinking or that the peer maps already; files: any in "
	 "tmpfs; "
	 "on: also private memory, which moves to shared pages; off: only "
	 "memory from Weft's allocator (default: auto)"},
	{"yield", "Let other threads have the core when polling has long found "
		  "nothing (default: on)"},
#include "../../mpi/settings.inc"
#include "../../shm/settings.inc"
#include "../../tcp/settings.inc"
#include "../../ucx/settings.inc"
#include "../../verbs/settings.inc"
};

struct unit {
	const char *names; /* each between spaces */
	uint64_t factor;
};

static const struct unit sizes[] = {
	{"  b byte bytes ", 1},
	{" k kb kib ", UINT64_C(1) << 10},
	{" m mb mib ", UINT64_C(1) << 20},
	{" g gb gib ", UINT64_C(1) << 30},
	{" t tb tib ", UINT64_C(1) << 40},
	{NULL, 0},
};

static const struct unit times[] = {
	{"  s sec secs second seconds ", WEFT_SECOND},
	{" ms msec millisecond milliseconds ", WEFT_MS},
	{" m min mins minute minutes ", 60 * WEFT_SECOND},
	{" h hr hour hours ", 3600 * WEFT_SECOND},
	{NULL, 0},
};

void weft_settings_define(void)
{
	/* All are strings: libfabric would read "64k" as 64. */
	for (size_t i = 0; i < weft_count(variables); i++)
		fi_param_define(&weft_provider, variables[i].name,
				FI_PARAM_STRING, "%s", variables[i].help);
}

const char *weft_setting_name(size_t index)
{
	return index < weft_count(variables) ? variables[index].name : NULL;
}

static const char *lookup(const char *name)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	char *value = NULL;

	pthread_mutex_lock(&mutex);
	if (fi_param_get_str(&weft_provider, name, &value) == -FI_ENOENT) {
		fi_param_define(&weft_provider, name, FI_PARAM_STRING,
				"A setting of a transport");
		fi_param_get_str(&weft_provider, name, &value);
	}
	pthread_mutex_unlock(&mutex);
	return value ? value : "";
}

static int refuse(const char *name, const char *takes, char *why)
{
	char upper[VALUE_SIZE] = "";

	for (size_t i = 0; name[i] && i < sizeof(upper) - 1; i++)
		upper[i] = (char)toupper((unsigned char)name[i]);
	return weft_explain(why, -FI_EINVAL,
			    "FI_WEFT_%s is \"%.100s\", but it takes %s", upper,
			    lookup(name), takes);
}

int weft_setting_text(const char *name, char *value, size_t size, char *why)
{
	const char *text = lookup(name);
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= size) {
		char takes[VALUE_SIZE] = "";

		weft_append(takes, sizeof(takes), "at most %zu characters",
			    size - 1);
		return refuse(name, takes, why);
	}
	if (length) {
		memcpy(value, text, length);
		value[length] = '\0';
	}
	return 0;
}

static bool is_one_of(const char *word, const char *words)
{
	char padded[VALUE_SIZE + 2] = "";

	weft_append(padded, sizeof(padded), " %s ", word);
	return !strchr(word, ' ') && strcasestr(words, padded);
}

/* Reads "1.5 GiB".  strtod would follow the application's locale. */
static bool parse_quantity(const char *text, const struct unit *unit,
			   uint64_t *value)
{
	bool hex = !strncasecmp(text, "0x", 2);
	uint64_t whole, fraction = 0, scale = 1;
	char *end;

	errno = 0;
	whole = strtoull(text, &end, hex ? 16 : 10);
	if (errno || !(isdigit((unsigned char)*text) ||
		       (*text == '.' && isdigit((unsigned char)text[1]))))
		return false;
	if (*end == '.') {
		for (end++; isdigit((unsigned char)*end); end++) {
			if (scale < 1000000) {
				fraction = fraction * 10 + (*end - '0');
				scale *= 10;
			}
		}
	}
	end += strspn(end, " \t");
	while (unit->names && !is_one_of(end, unit->names))
		unit++;
	return unit->names && (unit->factor > 1 || !fraction) &&
	       !__builtin_mul_overflow(whole, unit->factor, value) &&
	       !__builtin_add_overflow(*value, fraction * unit->factor / scale,
				       value);
}

static int read_quantity(const char *name, const struct unit *units,
			 uint64_t min, uint64_t max, const char *takes,
			 uint64_t *value, char *why)
{
	char text[VALUE_SIZE] = "";
	uint64_t number;
	int ret = weft_setting_text(name, text, sizeof(text), why);

	if (ret || !*text)
		return ret;
	if (!parse_quantity(text, units, &number) || number < min ||
	    number > max)
		return refuse(name, takes, why);
	*value = number;
	return 0;
}

int weft_setting_number(const char *name, uint64_t min, uint64_t max,
			uint64_t *value, char *why)
{
	char takes[2 * VALUE_SIZE] = "";

	weft_append(takes, sizeof(takes),
		    "a number from %" PRIu64 " to %" PRIu64 "%s", min, max,
		    max >= 65536 ? ", with a unit such as k or MiB if you like"
				 : "");
	return read_quantity(name, sizes, min, max, takes, value, why);
}

int weft_setting_duration(const char *name, uint64_t *nanoseconds, char *why)
{
	return read_quantity(name, times, 0, WEFT_SECOND * 3600 * 24,
			     "a time of up to 24h, such as 30s or 500ms",
			     nanoseconds, why);
}

int weft_setting_switch(const char *name, int *value, char *why)
{
	char text[VALUE_SIZE] = "";
	int ret = weft_setting_text(name, text, sizeof(text), why);

	if (ret || !*text)
		return ret;
	if (is_one_of(text, " 1 on y yes true enable enabled "))
		*value = 1;
	else if (is_one_of(text, " 0 off n no false disable disabled "))
		*value = 0;
	else
		return refuse(name, "on or off (or 1, 0, yes, no)", why);
	return 0;
}

static int read_ports(struct weft_settings *settings, char *why)
{
	char text[VALUE_SIZE] = "", *end;
	unsigned long first, last;
	int ret = weft_setting_text("port_range", text, sizeof(text), why);

	if (ret || !*text)
		return ret;
	first = last = strtoul(text, &end, 10);
	if (*end)
		last = strtoul(end + strspn(end, " -:."), &end, 10);
	if (*end || !first || last < first || last > UINT16_MAX)
		return refuse("port_range",
			      "a port, or a range such as 50000-50100", why);
	settings->first_port = (uint16_t)first;
	settings->last_port = (uint16_t)last;
	return 0;
}

/* For a setting that takes "auto" or one other word. */
static int read_auto_or(const char *name, const char *word, bool *chosen,
			char *why)
{
	char text[VALUE_SIZE] = "auto", takes[VALUE_SIZE] = "";
	int ret = weft_setting_text(name, text, sizeof(text), why);

	*chosen = !strcasecmp(text, word);
	if (ret || *chosen || !strcasecmp(text, "auto"))
		return ret;
	weft_append(takes, sizeof(takes), "auto or %s", word);
	return refuse(name, takes, why);
}

static int read_sharing(enum weft_sharing *sharing, char *why)
{
	char text[VALUE_SIZE] = "auto";
	int ret = weft_setting_text("share_regions", text, sizeof(text), why);
	int on = 0;

	if (ret)
		return ret;
	if (is_one_of(text, " auto "))
		*sharing = WEFT_SHARE_SAFE;
	else if (is_one_of(text, " file files "))
		*sharing = WEFT_SHARE_FILES;
	else if (!weft_setting_switch("share_regions", &on, why))
		*sharing = on ? WEFT_SHARE_ALL : WEFT_SHARE_NONE;
	else
		return refuse("share_regions", "auto, files, on or off", why);
	return 0;
}

int weft_settings_read(struct weft_settings *settings, char *why)
{
	struct weft_settings *s = settings;

	*s = (struct weft_settings){.timeout = 30 * WEFT_SECOND,
				    .stall_warning = 10 * WEFT_SECOND,
				    .unexpected_limit = 64 << 20,
				    .backlog_limit = UINT64_C(6) << 30,
				    .mr_cache_size = UINT64_MAX,
				    .rails = 4,
				    .yield = 1};
	if (weft_setting_text("transport", s->transport, sizeof(s->transport),
			      why) ||
	    weft_setting_text("iface", s->iface, sizeof(s->iface), why) ||
	    weft_setting_number("rails", 1, WEFT_RAILS_MAX, &s->rails, why) ||
	    read_ports(s, why) || read_sharing(&s->sharing, why) ||
	    read_auto_or("atomics", "cpu", &s->cpu_atomics, why) ||
	    read_auto_or("mr_cache_monitor", "userfaultfd",
			 &s->trust_userfaultfd, why) ||
	    weft_setting_duration("timeout", &s->timeout, why) ||
	    weft_setting_duration("stall_warning", &s->stall_warning, why) ||
	    weft_setting_number("unexpected_limit", 0, UINT64_C(1) << 44,
				&s->unexpected_limit, why) ||
	    weft_setting_number("backlog_limit", 0, UINT64_C(1) << 44,
				&s->backlog_limit, why) ||
	    weft_setting_number("mr_cache_size", 0, UINT64_C(1) << 44,
				&s->mr_cache_size, why) ||
	    weft_setting_switch("stats", &s->stats, why) ||
	    weft_setting_switch("yield", &s->yield, why))
		return -FI_EINVAL;
	if (s->timeout < 10 * WEFT_MS)
		return refuse("timeout", "a time of at least 10ms", why);
	return 0;
}
