/* What libfabric loads. */
#include "fabric/provider.h"

#include "base/log.h"
#include "fabric/dispatch.h"

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

int weft_configure(const char *rdma_ports, struct weft_settings *settings,
		   struct weft_selection *selection)
{
	char why[WEFT_REASON_SIZE];
	int ret = weft_settings_read(settings, why);

	if (!ret)
		ret = weft_select_on(rdma_ports, settings, &weft_host,
				     selection, why);
	if (ret == -FI_EALREADY)
		weft_inform("%s", why);
	else if (ret)
		weft_complain(why);
	return ret;
}

static uint32_t release(void)
{
	char *dot;
	unsigned long major = strtoul(WEFT_VERSION, &dot, 10);

	return FI_VERSION(major, strtoul(dot + 1, NULL, 10));
}

/* Runs in every process that uses libfabric, under its initialisation lock, so
 * it loads no transport. */
struct fi_provider *fi_prov_ini(void)
{
	weft_provider.version = release();
	/* libfabric skips a provider that is older than the API asked for.
	 * fi_getinfo refuses whatever a newer API adds. */
	weft_provider.fi_version = fi_version();
	weft_provider.getinfo = weft_getinfo;
	weft_provider.fabric = weft_fabric_open;
	weft_provider.cleanup = weft_domains_stop;
	weft_settings_define();
	return &weft_provider;
}
