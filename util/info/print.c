/* One list of fields, as indented text or as JSON. */
#include "print.h"

#include <stdio.h>

#include <rdma/fabric.h>

#include "quote.h"

static bool json;
static bool nested, first_field;

static void print_key(const char *key)
{
	if (json)
		printf("%s%s\"%s\": ", first_field ? "" : ",",
		       nested ? "\n      " : "\n  ", key);
	else
		printf("%s%s:%*s", nested ? "    " : "", key,
		       15 - (int)strlen(key), "");
	first_field = false;
}

/* An empty text is null in JSON, and has no line otherwise. */
static void print_text(const char *key, const char *text)
{
	if (!*text && !json)
		return;
	print_key(key);
	if (!json)
		puts(text);
	else if (*text)
		print_json_string(text);
	else
		fputs("null", stdout);
}

static void print_number(const char *key, size_t number, const char *unit)
{
	print_key(key);
	printf("%zu", number);
	if (!json)
		puts(unit);
}

static void print_switch(const char *key, bool on)
{
	print_key(key);
	if (json)
		fputs(on ? "true" : "false", stdout);
	else
		puts(on ? "yes" : "no");
}

/* Prints the names whose bits are set. */
static void print_set(const char *key, const char *const *names,
		      unsigned int bits)
{
	print_key(key);
	fputs(json ? "[" : bits ? "" : "none", stdout);
	for (; bits; bits >>= 1, names++) {
		if (!(bits & 1))
			continue;
		if (json)
			print_json_string(*names);
		else
			fputs(*names, stdout);
		fputs(bits > 1 ? ", " : "", stdout);
	}
	putchar(json ? ']' : '\n');
}

static void print_abilities(const struct weft_transport_ops *ops,
			    const struct weft_transport_info *info)
{
	static const char *const bulk[] = {"frames", "get", "put",
					   "get and put"};
	static const char *const native[] = {"send",  "put",	  "get",
					     "flush", "atomic32", "atomic64"};
	static const char *const atomics[] = {
		"compare-swap", "add", "swap", "and", "or", "xor", "read"};
	const unsigned int known_atomics = (1U << weft_count(atomics)) - 1;

	print_text("detail", info->detail);
	print_switch("other_hosts", !(info->flags & WEFT_TRANSPORT_LOCAL));
	print_switch("auto_progress",
		     !(info->flags & WEFT_TRANSPORT_NO_THREAD));
	print_switch("can_sleep", ops->arm);
	print_number("max_frame", info->max_frame, " bytes");
	print_number("eager_limit", info->eager_limit, " bytes");
	print_text("large_payloads",
		   bulk[info->bulk < weft_count(bulk) ? info->bulk : 0]);
	print_set("native", native,
		  1 | !!ops->put << 1 | !!ops->get << 2 | !!ops->flush << 3 |
			  info->atomic_widths << 2);
	print_set("native_atomics", atomics,
		  info->atomic_widths ? info->atomic_ops & known_atomics : 0);
}

static const char *remedy(const struct finding *finding)
{
	if (*finding->path)
		return "";
	return "install its package, or build Weft with the library that it "
	       "needs: Meson's summary names that";
}

static void print_finding(const struct finding *finding, bool first)
{
	nested = first_field = true;
	if (json) {
		printf("%s\n    {", first ? "" : ",");
		print_text("name", finding->name);
	} else {
		printf("\n%s\n", finding->name);
	}
	print_switch("usable", finding->usable);
	print_text("reason", finding->usable ? "" : finding->why);
	print_text("remedy", remedy(finding));
	print_switch("selected", finding->preference);
	if (finding->preference)
		print_number("preference", finding->preference, "");
	print_text("library", finding->path);
	if (finding->usable)
		print_abilities(&finding->ops, &finding->info);
	fputs(json ? "\n    }" : "", stdout);
}

void print_survey(const struct survey *survey, bool as_json)
{
	char libfabric[32];

	snprintf(libfabric, sizeof(libfabric), "%u.%u", FI_MAJOR(fi_version()),
		 FI_MINOR(fi_version()));
	json = as_json;
	first_field = true;
	fputs(json ? "{" : "", stdout);
	print_text("version", WEFT_VERSION);
	print_text("libfabric", libfabric);
	print_text("provider", survey->provider);
	print_text("problem", survey->problem);
	print_text("advice", weft_is_wanted(NULL)
				     ? ""
				     : "programs get Weft only when it is "
				       "named: " WEFT_NAMING_ADVICE);
	fputs(json ? ",\n  \"transports\": [" : "", stdout);
	for (size_t i = 0; i < survey->count; i++)
		print_finding(&survey->findings[i], i == 0);
	fputs(json ? "\n  ]\n}\n" : "", stdout);
}
