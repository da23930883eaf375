/* FI_WEFT_EP_OPS. */
#include "base/log.h"
#include "ep/addr.h"
#include "ep/wait.h"
#include "fabric/ep.h"
#include "fabric/extension.h"
#include "rma/flush.h"

static struct weft_ep *ep_of(struct fid_ep *fid)
{
	return weft_handle_of(fid)->ep;
}

static int ep_flush(struct fid_ep *fid, fi_addr_t peer)
{
	return weft_rma_flush(ep_of(fid), weft_ep_slot(ep_of(fid), peer));
}

static int ep_connect(struct fid_ep *fid, fi_addr_t peer)
{
	return weft_wait_connected(ep_of(fid), weft_ep_slot(ep_of(fid), peer));
}

static int ep_pointer(struct fid_ep *fid, fi_addr_t peer, uint64_t address,
		      size_t length, uint64_t key, void **pointer)
{
	int ret = pointer ? weft_rma_pointer(
				    ep_of(fid), weft_ep_slot(ep_of(fid), peer),
				    &(struct fi_rma_iov){address, length, key},
				    pointer)
			  : -FI_EINVAL;

	if (ret == -FI_EOPNOTSUPP)
		weft_inform("cannot map the region: that needs a local peer, "
			    "memory from Weft's allocator, and no counter of "
			    "remote accesses");
	else if (ret)
		weft_warn("cannot map the region: %s", fi_strerror(-ret));
	return ret;
}

static int ep_route(struct fid_ep *fid, fi_addr_t address,
		    const char **transport)
{
	struct weft_ep *ep = ep_of(fid);
	struct weft_peer *peer;
	int ret;

	if (!transport)
		return -FI_EINVAL;
	weft_lock_enter(&ep->lock);
	ret = weft_ep_get_peer(ep, weft_ep_slot(ep, address), &peer);
	if (!ret && weft_peer_is_connected(peer))
		*transport = peer->conn.route->name;
	else if (!ret)
		ret = peer->error ? peer->error : -FI_ENOTCONN;
	weft_lock_leave(&ep->lock);
	return ret;
}

static int ep_stats(struct fid_ep *fid, size_t index,
		    struct fi_weft_stats *stats)
{
	struct weft_ep *ep = ep_of(fid);
	struct fi_weft_stats all;
	int ret;

	if (!stats || stats->size < sizeof(stats->size)) {
		weft_warn("set the size of struct fi_weft_stats before asking");
		return -FI_EINVAL;
	}
	weft_lock_enter(&ep->lock);
	ret = weft_stats_read(ep, index, &all);
	weft_lock_leave(&ep->lock);
	if (ret)
		return ret;
	all.size = weft_min(all.size, stats->size);
	memcpy(stats, &all, all.size);
	return 0;
}

const struct fi_weft_ep_ops weft_ext_ep_ops = {
	.size = sizeof(struct fi_weft_ep_ops),
	.flush = ep_flush,
	.connect = ep_connect,
	.pointer = ep_pointer,
	.route = ep_route,
	.stats = ep_stats,
};
