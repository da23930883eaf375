#include <unistd.h>

#include "dispatch/handshake.h"

int weft_offer_prepare(struct weft_peer *peer, struct weft_route *route,
		       struct weft_offer *offer, char *why)
{
	struct weft_conn *conn;
	int ret = weft_route_open(route, why);

	offer->length = 0;
	offer->fd_count = offer->pid = 0;
	if (ret)
		return ret;
	if (route->info.flags & WEFT_TRANSPORT_LOCAL && peer->link &&
	    !peer->link->local)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "the peer has another host, network "
				    "namespace or user");
	ret = route->ops.prepare(route->iface, peer, offer, &conn, why);
	if (ret)
		offer->fd_count = 0;
	else
		weft_peer_attach(peer, route, conn);
	return weft_explain_limit(why, ret);
}

void weft_offer_close(struct weft_offer *offer)
{
	while (offer->fd_count)
		close(offer->fds[--offer->fd_count]);
}

int weft_offer_send(struct weft_peer *peer, enum weft_note_type type,
		    const struct weft_offer *offer, char *why)
{
	char body[WEFT_NOTE_MAX];
	int ret;

	memcpy(body, peer->route->name, WEFT_TRANSPORT_NAME);
	memcpy(body + WEFT_TRANSPORT_NAME, offer->data, offer->length);
	ret = weft_link_send(peer->link, type, body,
			     WEFT_TRANSPORT_NAME + offer->length, offer->fds,
			     peer->link->local ? offer->fd_count : 0);
	if (!ret)
		return 0;
	/* Descriptors in flight count against the same limit as open ones. */
	errno = ret == -ETOOMANYREFS ? EMFILE : -ret;
	return weft_explain_errno(why, "send our offer");
}

int weft_offer_take(struct weft_peer *peer, char *why)
{
	struct weft_link *link = peer->link;
	struct weft_offer offer = {.fd_count = link->parcel.count,
				   .pid = link->pid};
	int ret;

	if (link->note.length < WEFT_TRANSPORT_NAME ||
	    strcmp(link->body, peer->route->name) != 0)
		return weft_explain(why, -FI_EINVAL, "its offer is malformed");
	if (link->parcel.lost) {
		errno = EMFILE;
		return weft_explain_errno(why, "receive its descriptors");
	}
	offer.length = link->note.length - WEFT_TRANSPORT_NAME;
	memcpy(offer.data, link->body + WEFT_TRANSPORT_NAME, offer.length);
	memcpy(offer.fds, link->parcel.fds, sizeof(offer.fds));
	ret = peer->route->ops.connect(peer->conn, &offer, why);
	weft_parcel_close(&link->parcel);
	return weft_explain_limit(why, ret);
}
