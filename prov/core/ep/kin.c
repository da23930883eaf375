#include "ep/kin.h"

static uint64_t key_of(const struct weft_name *whole)
{
	return weft_hash_bytes(whole, sizeof(*whole), 0) | 1;
}

/* Member 0 is found by its name, so only the others are in ep->families. */
static struct weft_peer *find_relative(const struct weft_peer *peer,
				       const struct weft_name *whole)
{
	struct weft_peer *first = weft_peer_find(peer->ep, whole);
	struct weft_keyed *keyed =
		weft_multimap_first(&peer->ep->families, key_of(whole));

	if (first && first != peer)
		return first->kin;
	for (; keyed; keyed = weft_multimap_next(keyed)) {
		struct weft_peer *other =
			weft_container(keyed, struct weft_peer, by_family);
		struct weft_name name = weft_name_of_member(&other->name, 0);

		if (weft_name_equal(&name, whole))
			return other;
	}
	return NULL;
}

int weft_kin_join(struct weft_peer *peer)
{
	struct weft_name whole = weft_name_of_member(&peer->name, 0);
	unsigned int member = weft_name_member(&peer->name);
	struct weft_ep *ep = peer->ep;
	struct weft_peer *kin;

	peer->kin = peer;
	ep->addressing.last_member =
		(uint8_t)weft_max(ep->addressing.last_member, member);
	if (ep->rx.any_source || ep->rx.is_shared)
		return 0;
	if (ep->rx.owner != ep) {
		kin = weft_peer_named(ep->rx.owner, &whole);
		if (!kin)
			return -FI_ENOMEM;
	} else {
		kin = ep->addressing.last_member ? find_relative(peer, &whole)
						 : NULL;
	}
	if (kin) {
		weft_peer_hold(kin);
		peer->kin = kin;
		LIST_INSERT_HEAD(&kin->relatives, peer, relative_link);
		ep->rx.has_kin = true;
		weft_rx_ctx_update_fast(ep);
	} else if (member) {
		weft_multimap_add(&ep->families, &peer->by_family,
				  key_of(&whole));
	}
	return 0;
}

void weft_kin_leave(struct weft_peer *peer)
{
	struct weft_peer *kin = peer->kin;

	if (peer->by_family.key)
		weft_multimap_remove(&peer->ep->families, &peer->by_family);
	peer->kin = peer;
	if (kin == peer)
		return;
	LIST_REMOVE(peer, relative_link);
	weft_peer_drop(kin);
}

void weft_kin_keep(const struct weft_peer *peer)
{
	struct weft_peer *kin = peer->kin;

	if (kin->ep->rx.is_shared && !kin->has_directed_recvs) {
		kin->has_directed_recvs = true;
		weft_peer_hold(kin);
	}
}

static bool may_still_send(const struct weft_peer *peer)
{
	return peer->state != WEFT_PEER_IDLE && peer->state != WEFT_PEER_FAILED;
}

struct weft_peer *weft_kin_survivor(const struct weft_peer *lost)
{
	struct weft_peer *peer = lost->kin;

	if (peer != lost && may_still_send(peer))
		return peer;
	LIST_FOREACH(peer, &lost->kin->relatives, relative_link)
		if (peer != lost && may_still_send(peer))
			break;
	return peer;
}
