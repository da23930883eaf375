/* From an address to its peer, and back.  An address here is a slot, as in
 * struct weft_addressing, unless it is called a number. */
#ifndef WEFT_EP_ADDR_H
#define WEFT_EP_ADDR_H

#include "ep/ep.h"

/* No peer has it, and it is not FI_ADDR_UNSPEC. */
#define WEFT_NO_SLOT (FI_ADDR_UNSPEC - 1)

void weft_addressing_init(struct weft_addressing *how,
			  unsigned int context_bits, unsigned int member);

/* The slot of an application's fi_addr_t. */
WEFT_INLINE fi_addr_t weft_ep_slot(const struct weft_ep *ep, fi_addr_t address)
{
	const struct weft_addressing *how = &ep->addressing;
	fi_addr_t number = address & how->number_mask;

	if (likely(address - how->usual_addr <= how->usual_last))
		return (address - how->usual_addr) * how->stride +
		       how->usual_member;
	if (unlikely(address > how->last_addr))
		return address == FI_ADDR_UNSPEC ? address : WEFT_NO_SLOT;
	return number * how->stride | address >> how->number_bits;
}

/* The peer at an address, or NULL if the address has not been used yet. */
WEFT_INLINE struct weft_peer *weft_ep_peer(struct weft_ep *ep,
					   fi_addr_t address)
{
	return likely(address < ep->addr_count) ? ep->peers_by_addr[address]
						: NULL;
}

int weft_ep_resolve_addr(struct weft_ep *ep, fi_addr_t address,
			 struct weft_peer **result);

/* Any member of the endpoint that has that number, whether a slot has room for
 * it or not. */
int weft_ep_get_member(struct weft_ep *ep, fi_addr_t number,
		       unsigned int member, struct weft_peer **result);

/* The number, which had this name, has left the address table. */
void weft_ep_remove_addr(struct weft_ep *ep, fi_addr_t number,
			 const struct weft_name *name);
/* It has another user id. */
void weft_ep_update_user_id(struct weft_ep *ep, fi_addr_t number,
			    const struct weft_name *name);

WEFT_INLINE int weft_ep_get_peer(struct weft_ep *ep, fi_addr_t address,
				 struct weft_peer **peer)
{
	*peer = weft_ep_peer(ep, address);
	return likely(*peer) ? 0 : weft_ep_resolve_addr(ep, address, peer);
}

/* Lets go of what others have removed from a named address vector.  Returns
 * when to look again. */
uint64_t weft_ep_follow_removals(struct weft_ep *ep);

/* An entry of peers_by_addr holds its peer.  Unbinding may free it. */
void weft_peer_bind(struct weft_peer *peer, fi_addr_t address);
void weft_peer_unbind(struct weft_peer *peer, fi_addr_t address);
/* A parked peer that no address holds may be freed, so the receives that name
 * it are cancelled. */
void weft_peer_check_bound(struct weft_peer *peer);

/* The further addresses under which a peer that is named by its service may yet
 * be inserted.  NULL: none. */
void weft_peer_set_aliases(struct weft_peer *peer, const struct weft_ips *ips);

void weft_peer_set_addr(struct weft_peer *peer, fi_addr_t number);
/* The peer's number in the address vector, or FI_ADDR_NOTAVAIL. */
fi_addr_t weft_peer_addr(struct weft_peer *peer);

#endif
