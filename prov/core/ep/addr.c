#include "ep/addr.h"

#include "base/log.h"

void weft_addressing_init(struct weft_addressing *how,
			  unsigned int context_bits, unsigned int member)
{
	how->member_bits = (uint8_t)weft_min(context_bits, WEFT_CONTEXT_BITS);
	how->number_bits = (uint8_t)(64 - context_bits);
	how->number_mask = UINT64_MAX >> context_bits;
	how->last_addr = UINT64_MAX >> (context_bits - how->member_bits);
	/* FI_ADDR_UNSPEC is no context's. */
	how->last_addr = weft_min(how->last_addr, FI_ADDR_UNSPEC - 1);
	how->stride = UINT64_C(1) << how->member_bits;
	member %= WEFT_CONTEXT_MAX;
	how->usual_member = member < how->stride ? member : 0;
	how->usual_addr =
		how->usual_member ? how->usual_member << how->number_bits : 0;
	/* The last context's last number would be FI_ADDR_UNSPEC. */
	how->usual_last = how->number_mask - !!how->usual_member;
}

enum {
	FIRST_ADDRS = 64
};

/* With receive contexts most slots stay empty, and their pages untouched. */
static int grow_addrs(struct weft_ep *ep, fi_addr_t address)
{
	size_t count = weft_max(2 * address, FIRST_ADDRS);
	struct weft_peer **slots = calloc(count, sizeof(struct weft_peer *));

	if (!slots)
		return -FI_ENOMEM;
	for (size_t i = 0; i < ep->addr_count; i++)
		if (ep->peers_by_addr[i])
			slots[i] = ep->peers_by_addr[i];
	free(ep->peers_by_addr);
	ep->peers_by_addr = slots;
	ep->addr_count = count;
	return 0;
}

/* WEFT_NO_SLOT if there is no room for the member. */
static fi_addr_t slot_of(const struct weft_ep *ep, fi_addr_t number,
			 unsigned int member)
{
	unsigned int bits = ep->addressing.member_bits;

	return member >> bits ? WEFT_NO_SLOT : number << bits | member;
}

void weft_peer_set_addr(struct weft_peer *peer, fi_addr_t number)
{
	peer->address = number;
	peer->user_id =
		number == FI_ADDR_NOTAVAIL
			? number
			: weft_av_table_user_id(peer->ep->av_table, number);
	weft_peer_update_fast(peer);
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
		alias->name.rank = peer->name.rank;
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

/* NULL without memory. */
static struct weft_peer *member_of(struct weft_ep *ep,
				   const struct weft_name *whole,
				   unsigned int member)
{
	struct weft_name name = weft_name_of_member(whole, member);
	struct weft_peer *peer = weft_peer_find(ep, &name);

	if (!peer)
		peer = find_by_alias(ep, &name);
	return peer ? peer : weft_peer_new(ep, &name);
}

static int refuse_addr(const struct weft_ep *ep, fi_addr_t address)
{
	if (ep->connected)
		return -FI_ENOTCONN;
	if (address == WEFT_NO_SLOT)
		weft_warn(
			"an address names a receive context past the last, %d",
			WEFT_CONTEXT_MAX - 1);
	else
		weft_warn("fi_addr %lld is not in the address vector",
			  (long long)address >> ep->addressing.member_bits);
	return -FI_EINVAL;
}

int weft_ep_resolve_addr(struct weft_ep *ep, fi_addr_t address,
			 struct weft_peer **result)
{
	fi_addr_t number = address >> ep->addressing.member_bits;
	struct weft_name name;
	struct weft_peer *peer;

	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	if (weft_av_table_lookup(ep->av_table, number, &name))
		return refuse_addr(ep, address);
	if (address >= ep->addr_count && grow_addrs(ep, address))
		return -FI_ENOMEM;
	peer = member_of(ep, &name,
			 (unsigned int)(address - slot_of(ep, number, 0)));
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
	weft_peer_set_addr(peer, peer->address == FI_ADDR_NOTAVAIL
					 ? number
					 : peer->address);
	return 0;
}

int weft_ep_get_member(struct weft_ep *ep, fi_addr_t number,
		       unsigned int member, struct weft_peer **result)
{
	fi_addr_t slot = slot_of(ep, number, member);
	struct weft_name name;

	if (slot != WEFT_NO_SLOT)
		return weft_ep_get_peer(ep, slot, result);
	if (weft_av_table_lookup(ep->av_table, number, &name))
		return -FI_EINVAL;
	*result = member_of(ep, &name, member);
	return *result ? 0 : -FI_ENOMEM;
}

/* Calls `visit` on each peer that may go by that number. */
static void
visit_number(struct weft_ep *ep, fi_addr_t number, const struct weft_name *name,
	     void (*visit)(struct weft_peer *peer, fi_addr_t number))
{
	for (unsigned int i = 0; i <= ep->addressing.last_member; i++) {
		struct weft_name member = weft_name_of_member(name, i);
		struct weft_peer *peer = weft_peer_find(ep, &member);

		if (peer)
			visit(peer, number);
		peer = weft_ep_peer(ep, slot_of(ep, number, i));
		if (peer)
			visit(peer, number);
	}
}

static void forget_addr(struct weft_peer *peer, fi_addr_t number)
{
	if (peer->address == number)
		weft_peer_set_addr(peer, FI_ADDR_NOTAVAIL);
	weft_cache_release(peer);
}

void weft_ep_remove_addr(struct weft_ep *ep, fi_addr_t number,
			 const struct weft_name *name)
{
	visit_number(ep, number, name, forget_addr);
	for (unsigned int i = 0; i <= ep->addressing.last_member; i++) {
		fi_addr_t slot = slot_of(ep, number, i);
		struct weft_peer *bound = weft_ep_peer(ep, slot);

		if (!bound)
			continue;
		weft_peer_hold(bound);
		weft_peer_unbind(bound, slot);
		weft_peer_check_bound(bound);
		weft_peer_drop(bound);
	}
}

uint64_t weft_ep_follow_removals(struct weft_ep *ep)
{
	struct weft_name name;

	if (!ep->av_table || !ep->av_table->file)
		return WEFT_NEVER;
	while (weft_av_table_next_removed(ep->av_table, &ep->last_removed,
					  &name))
		weft_ep_remove_addr(ep, ep->last_removed, &name);
	return weft_now() + 100 * WEFT_MS;
}

static void update_user_id(struct weft_peer *peer, fi_addr_t number)
{
	if (peer->address == number)
		weft_peer_set_addr(peer, number);
}

void weft_ep_update_user_id(struct weft_ep *ep, fi_addr_t number,
			    const struct weft_name *name)
{
	visit_number(ep, number, name, update_user_id);
}

static fi_addr_t find_number(const struct weft_ep *ep,
			     const struct weft_name *name)
{
	struct weft_name whole = weft_name_of_member(name, 0);

	return weft_av_table_find(ep->av_table, &whole);
}

/* An inserted alias that is the peer's becomes bound to it, as if by use. */
static fi_addr_t find_alias(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	for (size_t i = 0; i < peer->alias_count; i++) {
		const struct weft_name *name = &peer->aliases[i].name;
		fi_addr_t number = find_number(ep, name);
		fi_addr_t slot = slot_of(ep, number, weft_name_member(name));

		if (number == FI_ADDR_NOTAVAIL)
			continue;
		if (slot == WEFT_NO_SLOT)
			return number;
		if (weft_ep_peer(ep, slot) ||
		    (slot >= ep->addr_count && grow_addrs(ep, slot)) ||
		    find_by_alias(ep, name) != peer)
			continue;
		weft_peer_bind(peer, slot);
		return number;
	}
	return FI_ADDR_NOTAVAIL;
}

fi_addr_t weft_peer_addr(struct weft_peer *peer)
{
	struct weft_av_table *table = peer->ep->av_table;
	struct weft_name name;
	uint64_t generation;
	fi_addr_t number;

	/* Another process may have removed it from a named table. */
	if (peer->address != FI_ADDR_NOTAVAIL && table->file &&
	    weft_av_table_lookup(table, peer->address, &name))
		weft_peer_set_addr(peer, FI_ADDR_NOTAVAIL);
	if (peer->address != FI_ADDR_NOTAVAIL)
		return peer->address;
	generation = weft_av_table_generation(table);
	if (peer->av_generation == generation)
		return FI_ADDR_NOTAVAIL;
	number = find_number(peer->ep, &peer->name);
	weft_peer_set_addr(peer, number == FI_ADDR_NOTAVAIL ? find_alias(peer)
							    : number);
	peer->av_generation = generation;
	return peer->address;
}
