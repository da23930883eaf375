/*
 * Keeping in step with a peer's count of endpoints.  UCX pairs our nth endpoint
 * to a worker with that worker's nth to us.  If a handshake ends after only one
 * side has made its endpoint, no later two would pair.  UCX would then make one
 * of its own and queue a reply on it, and 1.13 aborts if that reply is dropped.
 *
 * So both sides count.  One that may be ahead says so in its offers, and the
 * other makes spare endpoints to catch up.
 */
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "ucx.h"

enum {
	LAG_MAX = 64 /* an offer may say anything */
};

struct ucx_partner {
	struct ucx_count count;
	UT_hash_handle hh;
};

// NOLINTNEXTLINE(readability-function-size): uthash
struct ucx_count *ucx_partner_count(struct weft_iface *iface, uint64_t endpoint)
{
	struct ucx_partner *partner;

	HASH_FIND(hh, iface->partners, &endpoint, sizeof(endpoint), partner);
	if (partner)
		return &partner->count;
	partner = calloc(1, sizeof(*partner));
	if (!partner)
		return NULL;
	partner->count.endpoint = endpoint;
	HASH_ADD(hh, iface->partners, count.endpoint, sizeof(endpoint),
		 partner);
	if (partner->hh.tbl)
		return &partner->count;
	free(partner);
	return NULL;
}

void ucx_partner_doubt(struct weft_iface *iface, const struct ucx_count *count)
{
	for (size_t i = 0; i < UCX_MAX_DOUBTED; i++)
		if (iface->doubted[i] == count)
			return;
	iface->doubted[iface->doubts++ % UCX_MAX_DOUBTED] = count;
}

uint64_t ucx_partner_lag(const struct weft_conn *conn,
			 const struct ucx_remote *remote)
{
	uint64_t lag = remote->made - conn->count->made;

	return lag <= LAG_MAX ? lag : 0;
}

void ucx_partners_free(struct weft_iface *iface)
{
	struct ucx_partner *partner = iface->partners;

	HASH_CLEAR(hh, iface->partners);
	for (struct ucx_partner *next; partner; partner = next) {
		next = partner->hh.next;
		free(partner);
	}
}
