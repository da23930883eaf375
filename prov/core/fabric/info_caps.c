#include "base/log.h"
#include "fabric/info.h"
#include "memory/cuda.h"

/* Which capabilities fi_getinfo grants. */

#define MESSAGES (FI_MSG | FI_TAGGED)
#define MESSAGE_WAYS (FI_SEND | FI_RECV)
#define ONE_SIDED (FI_RMA | FI_ATOMIC)
#define ONE_SIDED_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define PRIMARY                                                                \
	(MESSAGES | ONE_SIDED | FI_DIRECTED_RECV | FI_HMEM | FI_COLLECTIVE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define DOMAIN_CAPS (REACH | FI_SHARED_AV | FI_AV_USER_ID)
/* With those that say nothing of which calls a context makes. */
#define SECONDARY                                                              \
	(FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT | FI_FENCE | \
	 FI_TRIGGER | FI_NAMED_RX_CTX | DOMAIN_CAPS)
#define EVERYTHING (PRIMARY | MESSAGE_WAYS | ONE_SIDED_WAYS | SECONDARY)
/* These change what other calls cost or mean. */
#define ON_REQUEST (FI_HMEM | FI_SOURCE_ERR | FI_TRIGGER | FI_AV_USER_ID)

#define TX_CAPS                                                                \
	(MESSAGES | ONE_SIDED | FI_HMEM | FI_SEND | FI_READ | FI_WRITE |       \
	 FI_FENCE | FI_COLLECTIVE | FI_TRIGGER | FI_NAMED_RX_CTX)
#define RX_CAPS                                                                \
	(PRIMARY | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |                \
	 FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT |            \
	 FI_TRIGGER)

/* Open MPI demands FI_REMOTE_COMM even on one host, so whoever asks for this
 * provider gets it.  Naming only a transport must not lead into a job that
 * cannot span hosts. */
static uint64_t reach(const struct weft_query *query)
{
	if (query->selection.remote ||
	    weft_provider_is_named(query->hints.fabric_attr->prov_name))
		return REACH;
	if ((query->hints.caps | query->hints.domain_attr->caps) &
	    FI_REMOTE_COMM)
		weft_warn("no listed transport reaches other hosts; for a job "
			  "on one host, set FI_PROVIDER=" WEFT_NAME);
	return FI_LOCAL_COMM;
}

/* Middleware takes FI_HMEM to mean that it may stop staging device memory. */
static uint64_t devices(const struct fi_info *hints)
{
	uint64_t asked =
		hints->caps | hints->tx_attr->caps | hints->rx_attr->caps;
	const char *fault = asked & FI_HMEM ? weft_cuda_probe() : NULL;

	if (fault)
		weft_warn("FI_HMEM is not offered: %s", fault);
	return fault ? 0 : FI_HMEM;
}

/* A primary capability with no modifier has them all. */
static uint64_t with_modifiers(uint64_t caps)
{
	if (caps & MESSAGES && !(caps & MESSAGE_WAYS))
		caps |= MESSAGE_WAYS;
	if (caps & ONE_SIDED && !(caps & ONE_SIDED_WAYS))
		caps |= ONE_SIDED_WAYS;
	return caps;
}

/* A context has the endpoint's capabilities, or fewer if it asks. */
static uint64_t narrow(uint64_t caps, uint64_t asked)
{
	if (!(asked & PRIMARY))
		asked |= caps & PRIMARY;
	return caps & (with_modifiers(asked) | SECONDARY);
}

/* What a context asks for beyond `caps`, with the modifiers of its own side. */
static uint64_t beyond(uint64_t caps, uint64_t asked, uint64_t side)
{
	uint64_t more = asked & ~caps;

	return with_modifiers(more) & (side | SECONDARY);
}

uint64_t weft_caps_lacking(enum fi_ep_type type)
{
	if (type == FI_EP_DGRAM)
		return ONE_SIDED | ONE_SIDED_WAYS | FI_RMA_EVENT |
		       FI_DIRECTED_RECV | FI_COLLECTIVE;
	return type == FI_EP_MSG ? FI_COLLECTIVE | FI_NAMED_RX_CTX : 0;
}

bool weft_info_caps(const struct weft_query *query, struct fi_info *info)
{
	const struct fi_info *hints = &query->hints;
	uint64_t tx = hints->tx_attr->caps, rx = hints->rx_attr->caps;
	uint64_t domain = hints->domain_attr->caps & DOMAIN_CAPS;
	uint64_t offered = (EVERYTHING & ~(REACH | FI_HMEM |
					   weft_caps_lacking(query->type))) |
			   reach(query) | devices(hints);
	uint64_t own = hints->caps ? with_modifiers(hints->caps)
				   : offered & ~ON_REQUEST;
	uint64_t caps = domain | own | beyond(own, tx, TX_CAPS) |
			beyond(own, rx, RX_CAPS);
	bool ok = weft_hint_bits("caps", FI_TYPE_CAPS, hints->caps, offered);

	caps = with_modifiers(caps & offered) | FI_FENCE | (offered & REACH);
	if (caps & FI_MSG && caps & FI_RECV)
		caps |= FI_MULTI_RECV;
	if (caps & FI_SOURCE_ERR && !(caps & FI_SOURCE))
		ok = weft_hint_refuse("caps", "FI_SOURCE_ERR alone",
				      "FI_SOURCE_ERR with FI_SOURCE");
	ok &= weft_hint_bits("tx_attr->caps", FI_TYPE_CAPS, tx, caps);
	ok &= weft_hint_bits("rx_attr->caps", FI_TYPE_CAPS, rx, caps);
	ok &= weft_hint_bits("domain_attr->caps", FI_TYPE_CAPS,
			     hints->domain_attr->caps, caps & DOMAIN_CAPS);
	info->caps = caps;
	info->tx_attr->caps = narrow(caps, tx) & TX_CAPS;
	info->rx_attr->caps = narrow(caps, rx) & RX_CAPS;
	info->domain_attr->caps = caps & DOMAIN_CAPS;
	return ok;
}
