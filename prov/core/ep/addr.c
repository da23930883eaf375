#include "ep/addr.h"

#include "base/log.h"

enum {
	FIRST_ADDRS = 64
};

static int grow_addrs(struct weft_ep *ep, fi_addr_t address)
{
	size_t count = weft_max(2 * address, FIRST_ADDRS);
	const size_t size = sizeof(struct weft_peer *);
	struct weft_peer **slots = reallocarray(ep->peers_by_addr, count, size);

	if (!slots)
		return -FI_ENOMEM;
	memset(slots + ep->addr_count, 0, (count - ep->addr_count) * size);
	ep->peers_by_addr = slots;
	ep->addr_count = count;
	return 0;
}

int weft_ep_resolve_addr(struct weft_ep *ep, fi_addr_t address,
			 struct weft_peer **result)
{
	struct weft_name name;
	struct weft_peer *peer;

	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	if (weft_av_table_lookup(ep->av_table, address, &name)) {
		weft_warn("fi_addr %lld is not in the address vector",
			  (long long)address);
		return -FI_EINVAL;
	}
	if (address >= ep->addr_count && grow_addrs(ep, address))
		return -FI_ENOMEM;
	peer = weft_peer_find(ep, &name);
	if (!peer)
		peer = weft_peer_new(ep, &name);
	if (!peer)
		return -FI_ENOMEM;
	weft_peer_hold(peer);
	peer->removed = false;
	/* A server may have come back under the name. */
	if (peer->state == WEFT_PEER_DRAINING && peer->name.by_service &&
	    !peer->drain_until)
		weft_peer_teardown(peer);
	if (peer->state == WEFT_PEER_FAILED)
		peer->has_failed = false;
	*result = ep->peers_by_addr[address] = peer;
	if (peer->address == FI_ADDR_NOTAVAIL)
		peer->address = address;
	weft_peer_update_fast(peer);
	return 0;
}

static void forget_addr(struct weft_peer *peer, fi_addr_t address)
{
	if (!peer)
		return;
	if (peer->address == address) {
		peer->address = FI_ADDR_NOTAVAIL;
		weft_peer_update_fast(peer);
	}
	weft_cache_release(peer);
}

void weft_ep_remove_addr(struct weft_ep *ep, fi_addr_t address,
			 const struct weft_name *name)
{
	struct weft_peer *bound = weft_ep_peer(ep, address);

	forget_addr(weft_peer_find(ep, name), address);
	if (!bound)
		return;
	forget_addr(bound, address);
	ep->peers_by_addr[address] = NULL;
	weft_peer_drop(bound);
}

/* An alias that no other peer has is bound to this one, as if it had been used.
 */
static fi_addr_t find_alias(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	for (size_t i = 0; peer->aliases && i < peer->aliases->count; i++) {
		struct weft_name name =
			weft_name_at(&peer->aliases->ip[i], peer->name.port);
		fi_addr_t address = weft_av_table_find(ep->av_table, &name);

		if (address == FI_ADDR_NOTAVAIL || weft_ep_peer(ep, address) ||
		    (address >= ep->addr_count && grow_addrs(ep, address)))
			continue;
		weft_peer_hold(peer);
		ep->peers_by_addr[address] = peer;
		peer->dial_name = name;
		return address;
	}
	return FI_ADDR_NOTAVAIL;
}

fi_addr_t weft_peer_addr(struct weft_peer *peer)
{
	struct weft_av_table *table = peer->ep->av_table;
	uint64_t generation;

	if (peer->address != FI_ADDR_NOTAVAIL)
		return peer->address;
	generation = atomic_load(&table->generation);
	if (peer->av_generation != generation) {
		peer->address = weft_av_table_find(table, &peer->name);
		if (peer->address == FI_ADDR_NOTAVAIL)
			peer->address = find_alias(peer);
	}
	peer->av_generation = generation;
	weft_peer_update_fast(peer);
	return peer->address;
}
