/* FI_WEFT_EP_OPS. */
#include "fabric/ep.h"
#include "fabric/extension.h"
#include "protocol/await.h"

static int ep_flush(struct fid_ep *ep, fi_addr_t peer)
{
	return weft_await_flush(&weft_ep_of(ep)->engine, peer);
}

static int ep_connect(struct fid_ep *ep, fi_addr_t peer)
{
	return weft_await_connect(&weft_ep_of(ep)->engine, peer);
}

static int ep_pointer(struct fid_ep *ep, fi_addr_t peer, uint64_t address,
		      size_t length, uint64_t key, void **pointer)
{
	int ret = pointer ? weft_await_pointer(
				    &weft_ep_of(ep)->engine, peer,
				    &(struct fi_rma_iov){address, length, key},
				    pointer)
			  : -FI_EINVAL;

	if (ret == -FI_EOPNOTSUPP)
		weft_inform("no pointer: it takes a local peer, memory from "
			    "alloc, and no counter of remote accesses");
	else if (ret)
		weft_warn("no pointer: %s", fi_strerror(-ret));
	return ret;
}

static int ep_route(struct fid_ep *ep, fi_addr_t peer, const char **transport)
{
	struct weft_engine *engine = &weft_ep_of(ep)->engine;
	struct weft_channel *channel;
	int ret;

	if (!transport)
		return -FI_EINVAL;
	weft_lock_enter(&engine->lock);
	ret = weft_engine_channel(engine, peer, &channel);
	if (!ret && weft_channel_is_ready(channel))
		*transport = channel->peer.route->name;
	else if (!ret)
		ret = channel->peer.error ? channel->peer.error : -FI_ENOTCONN;
	weft_lock_leave(&engine->lock);
	return ret;
}

static int ep_stats(struct fid_ep *ep, size_t index,
		    struct fi_weft_stats *stats)
{
	struct weft_engine *engine = &weft_ep_of(ep)->engine;
	struct fi_weft_stats all;
	int ret;

	if (!stats || stats->size < sizeof(stats->size)) {
		weft_warn("set the size of struct fi_weft_stats before asking");
		return -FI_EINVAL;
	}
	weft_lock_enter(&engine->lock);
	ret = weft_stats_read(engine, index, &all);
	weft_lock_leave(&engine->lock);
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
