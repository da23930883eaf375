/* What libfabric loads. */
#include "fabric/provider.h"

#include <pthread.h>

#include "base/log.h"
#include "fabric/dispatch.h"
#include "transport/spelling.h"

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

/* Of two providers with one name, libfabric shows that with the higher version.
 */
#define WINNING_VERSION FI_VERSION(9999, 0)

/* weft_provider keeps its name, which settings and log lines begin with. */
static struct fi_provider stand_in;

static void initialise(void)
{
	char why[WEFT_REASON_SIZE];

	weft_provider.version = release();
	/* libfabric skips a provider that is older than the API asked for.
	 * fi_getinfo refuses whatever a newer API adds. */
	weft_provider.fi_version = fi_version();
	weft_provider.getinfo = weft_getinfo;
	weft_provider.fabric = weft_fabric_open;
	weft_provider.cleanup = weft_domains_stop;
	weft_settings_define();
	weft_spelling_check();
	if (weft_assume_name(why))
		weft_announce(why);
	if (!weft_has_assumed_name())
		return;
	stand_in = weft_provider;
	stand_in.name = weft_assumed_name.registered;
	stand_in.version = WINNING_VERSION;
	weft_warn("FI_WEFT_PROVIDER_NAME is set: the provider \"%s\" is Weft, "
		  "and there is no \"" WEFT_NAME "\"",
		  weft_assumed_name.whole);
}

/* Runs in every process that uses libfabric, under its initialisation lock, so
 * it loads no transport.  It runs again if a folder is searched twice. */
struct fi_provider *fi_prov_ini(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, initialise);
	return weft_has_assumed_name() ? &stand_in : &weft_provider;
}
