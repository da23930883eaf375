#include "print.h"

#include <stdio.h>

#include <rdma/fabric.h>

#include "fields.h"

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

static void print_finding(const struct finding *finding)
{
	item_begin(finding->name);
	print_switch("usable", finding->usable);
	print_text("reason", finding->usable ? "" : finding->why);
	print_text("remedy", remedy(finding));
	print_switch("selected", finding->preference);
	if (finding->preference)
		print_number("preference", finding->preference, "");
	print_text("library", finding->path);
	if (finding->usable)
		print_abilities(&finding->ops, &finding->info);
	item_end();
}

static const char *advice(void)
{
	if (weft_has_assumed_name())
		return "FI_WEFT_PROVIDER_NAME is set: programs that ask for "
		       "that provider get Weft, and none is called " WEFT_NAME;
	return weft_is_wanted(NULL) ? ""
				    : "programs get Weft only when it is "
				      "named: " WEFT_NAMING_ADVICE;
}

void print_summary(const struct survey *survey)
{
	char libfabric[32];

	snprintf(libfabric, sizeof(libfabric), "%u.%u", FI_MAJOR(fi_version()),
		 FI_MINOR(fi_version()));
	print_text("version", WEFT_VERSION);
	print_text("libfabric", libfabric);
	print_text("provider", survey->provider);
	print_text("problem", survey->problem);
	print_text("answers_as", weft_assumed_name.whole);
	print_text("advice", advice());
	print_text("rdma_ports", survey->selection.rdma_ports);
}

void print_transports(const struct survey *survey)
{
	list_begin("transports");
	for (size_t i = 0; i < survey->count; i++)
		print_finding(&survey->findings[i]);
	list_end();
}
