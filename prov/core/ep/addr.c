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

struct weft_alias {
	struct weft_keyed keyed; /* in ep->aliases */
	struct weft_name name;
	struct weft_peer *peer;
};

static uint64_t key_of(const struct weft_name *name)
{
	return weft_hash_bytes(name, sizeof(*name), 0);
}

void weft_peer_set_aliases(struct weft_peer *peer, const struct weft_ips *ips)
{
	struct weft_multimap *map = &peer->ep->aliases;

	while (peer->alias_count)
		weft_multimap_remove(map,
				     &peer->aliases[--peer->alias_count].keyed);
	free(peer->aliases);
	peer->aliases = ips && ips->count
				? calloc(ips->count, sizeof(*peer->aliases))
				: NULL;
	peer->av_generation = 0;
	for (size_t i = 0; peer->aliases && i < ips->count; i++) {
		struct weft_alias *alias = &peer->aliases[peer->alias_count++];

		alias->name = weft_name_at(&ips->ip[i], peer->name.port);
		alias->peer = peer;
		weft_multimap_add(map, &alias->keyed, key_of(&alias->name));
	}
}

/* The peer that has called with that alias, unless two have, or the application
 * knows it already. */
static struct weft_peer *find_by_alias(struct weft_ep *ep,
				       const struct weft_name *name)
{
	struct weft_keyed *keyed =
		weft_multimap_first(&ep->aliases, key_of(name));
	struct weft_alias *alias;

	if (!keyed || weft_multimap_next(keyed))
		return NULL;
	alias = weft_container(keyed, struct weft_alias, keyed);
	if (alias->peer->bound || !weft_name_equal(&alias->name, name))
		return NULL;
	alias->peer->dial_name = *name;
	return alias->peer;
}

void weft_peer_bind(struct weft_peer *peer, fi_addr_t address)
{
	weft_peer_hold(peer);
	peer->bound++;
	peer->was_bound = true;
	peer->removed = false;
	peer->ep->peers_by_addr[address] = peer;
}

void weft_peer_unbind(struct weft_peer *peer, fi_addr_t address)
{
	peer->ep->peers_by_addr[address] = NULL;
	peer->bound--;
	weft_peer_drop(peer);
}

void weft_peer_check_bound(struct weft_peer *peer)
{
	if (!peer->parked || peer->bound || !peer->was_bound)
		return;
	peer->was_bound = false;
	for (const struct weft_protocol *const *each = peer->ep->protocols;
	     *each; each++)
		if ((*each)->peer_removed)
			(*each)->peer_removed(peer);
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
		peer = find_by_alias(ep, &name);
	if (!peer)
		peer = weft_peer_new(ep, &name);
	if (!peer)
		return -FI_ENOMEM;
	weft_peer_bind(peer, address);
	/* A server may have come back under the name. */
	if (peer->state == WEFT_PEER_DRAINING && peer->name.by_service &&
	    !peer->drain_until)
		weft_peer_teardown(peer);
	if (peer->state == WEFT_PEER_FAILED)
		peer->has_failed = false;
	*result = peer;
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
	weft_peer_hold(bound);
	weft_peer_unbind(bound, address);
	weft_peer_check_bound(bound);
	weft_peer_drop(bound);
}

/* An inserted alias that is the peer's becomes bound to it, as if by use. */
static fi_addr_t find_alias(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	for (size_t i = 0; i < peer->alias_count; i++) {
		const struct weft_name *name = &peer->aliases[i].name;
		fi_addr_t address = weft_av_table_find(ep->av_table, name);

		if (address == FI_ADDR_NOTAVAIL || weft_ep_peer(ep, address) ||
		    (address >= ep->addr_count && grow_addrs(ep, address)) ||
		    find_by_alias(ep, name) != peer)
			continue;
		weft_peer_bind(peer, address);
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
