#include "ep/wait.h"

#include "ep/addr.h"
#include "ep/progress.h"

void weft_wait_turn(struct weft_ep *ep, uint64_t *since)
{
	int found = weft_progress(ep);

	weft_lock_leave(&ep->lock);
	weft_backoff(since, found);
	/* The peer may be an endpoint of ours that nobody else can poll. */
	if (weft_now() - *since > WEFT_MS)
		weft_domain_poll(ep->domain);
	weft_lock_enter(&ep->lock);
}

static int begin_connect(struct weft_ep *ep, fi_addr_t address,
			 struct weft_peer **peer)
{
	int ret = weft_ep_get_peer(ep, address, peer);

	if (!ret)
		weft_ep_connect(*peer);
	return ret;
}

static int end_connect(struct weft_ep *ep, fi_addr_t address,
		       struct weft_peer **peer)
{
	uint64_t since = 0;
	int ret;

	while (!(ret = weft_ep_get_peer(ep, address, peer)) &&
	       ((*peer)->state <= WEFT_PEER_CONNECTING ||
		(weft_peer_is_connected(*peer) && (*peer)->conn.parking))) {
		weft_ep_connect(*peer);
		weft_wait_turn(ep, &since);
	}
	return ret ? ret : (*peer)->error;
}

int weft_wait_peer(struct weft_ep *ep, fi_addr_t address,
		   struct weft_peer **peer)
{
	int ret = begin_connect(ep, address, peer);

	return ret ? ret : end_connect(ep, address, peer);
}

/* Dials all before waiting for any. */
static int connect_all(struct weft_ep *ep)
{
	struct weft_peer *peer;
	struct weft_name name;
	uint32_t count = weft_av_table_count(ep->av_table);
	int ret = 0;

	for (int waits = 0; waits < 2; waits++) {
		for (fi_addr_t address = 0; address < count; address++) {
			int status;

			if (weft_av_table_lookup(ep->av_table, address, &name))
				continue;
			status = (waits ? end_connect : begin_connect)(
				ep, address << ep->addressing.member_bits,
				&peer);
			ret = ret ? ret : status;
		}
	}
	return ret;
}

int weft_wait_connected(struct weft_ep *ep, fi_addr_t address)
{
	struct weft_peer *peer;
	int ret;

	weft_lock_enter(&ep->lock);
	if (!ep->enabled)
		ret = -FI_EOPBADSTATE;
	else if (address == FI_ADDR_UNSPEC)
		ret = connect_all(ep);
	else
		ret = weft_wait_peer(ep, address, &peer);
	weft_lock_leave(&ep->lock);
	return ret;
}
