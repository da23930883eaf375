/* An endpoint's rails: opening and polling them, and the two tables by which
 * the core and the inner transport reach this layer. */
#include <inttypes.h>

#include "base/log.h"
#include "rail/layer.h"

#define REOPEN_PAUSE WEFT_SECOND

const struct weft_host *rail_core;
static struct weft_host rail_host;

static struct rail_lane *lane_of(struct weft_peer *peer)
{
	return (struct rail_lane *)peer;
}

static void on_fail(struct weft_peer *peer, int status, const char *why)
{
	rail_lane_fail(lane_of(peer), status, why);
}

static size_t on_cells(struct weft_peer *peer, const struct weft_cell *cells,
		       size_t count)
{
	size_t n = 0;

	for (; n < count && cells[n].length <= WEFT_CELL_PAYLOAD; n++)
		rail_deliver(peer, &cells[n].header, cells[n].payload,
			     cells[n].length);
	return n;
}

static void on_written(struct weft_peer *peer, uint64_t data, size_t length)
{
	const struct weft_header notice =
		rail_header(RAIL_WRITTEN, data, length);
	struct weft_conn *conn = lane_of(peer)->conn;

	if (conn->single)
		rail_core->written(conn->peer, data, length);
	else
		rail_deliver(peer, &notice, NULL, 0);
}

static void on_doorbell(struct weft_peer *peer)
{
	rail_core->doorbell(lane_of(peer)->conn->peer);
}

static int has_hung_up(struct weft_peer *peer)
{
	return rail_core->has_hung_up(lane_of(peer)->conn->peer);
}

static int interface_to(struct weft_peer *peer, char *name)
{
	return rail_core->interface(lane_of(peer)->conn->peer, name);
}

void rail_serve(const struct weft_host *core)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&mutex);
	if (!rail_core) {
		rail_core = core;
		rail_host = *core;
		rail_host.deliver = rail_deliver;
		rail_host.deliver_cells = on_cells;
		rail_host.complete = rail_complete;
		rail_host.written = on_written;
		rail_host.fail = on_fail;
		rail_host.doorbell = on_doorbell;
		rail_host.has_hung_up = has_hung_up;
		rail_host.interface = interface_to;
	}
	pthread_mutex_unlock(&mutex);
}

/* `info` gets the rail's answer. */
static int open_inner(struct weft_iface *iface, size_t index,
		      struct weft_transport_info *info, char *why)
{
	struct rail *rail = &iface->rails[index];
	struct weft_iface *inner;
	int ret;

	*info = iface->pd->rails[index].info;
	info->host = &rail_host;
	ret = iface->inner->open(iface->route, iface->endpoint, info, &inner,
				 why);
	if (ret)
		rail->next_try = weft_now() + REOPEN_PAUSE;
	else
		rail->inner = inner;
	return ret;
}

int rail_open_inner(struct weft_iface *iface, size_t rail, char *why)
{
	struct weft_transport_info info;

	if (iface->rails[rail].inner)
		return 0;
	if (weft_now() < iface->rails[rail].next_try)
		return weft_explain(why, -FI_ENETDOWN, "%s did not open",
				    iface->pd->rails[rail].label.name);
	/* The rails that are open will do, so this is no shortage. */
	return open_inner(iface, rail, &info, why) ? -FI_ENETDOWN : 0;
}

static int open_iface(struct weft_route *route, uint64_t endpoint,
		      struct weft_transport_info *info,
		      struct weft_iface **result, char *why)
{
	const struct weft_pd *pd = info->pd;
	struct weft_iface *iface = calloc(1, sizeof(*iface));
	struct weft_transport_info its;
	size_t opened = 0;
	int ret = 0;

	if (!iface)
		return weft_explain_memory(why, "allocate an interface");
	*iface = (struct weft_iface){.pd = pd,
				     .inner = &pd->inner,
				     .route = route,
				     .endpoint = endpoint};
	TAILQ_INIT(&iface->busy);
	for (size_t n = 0; n < (pd->sockets ? 1 : pd->count); n++) {
		size_t i = (pd->preferred + n) % pd->count;

		ret = open_inner(iface, i, &its, why);
		if (ret && opened)
			weft_warn("cannot use %s as a rail: %s",
				  pd->rails[i].label.name, why);
		if (!ret)
			rail_merge_info(info, &its, !opened++);
	}
	if (!opened) {
		free(iface);
		return ret;
	}
	/* To the core it means that there is memory to register. */
	if (pd->sockets)
		info->pd = NULL;
	*result = iface;
	return 0;
}

static void close_iface(struct weft_iface *iface)
{
	for (size_t i = 0; i < iface->pd->count; i++)
		if (iface->rails[i].inner)
			iface->inner->close(iface->rails[i].inner);
	free(iface);
}

static void enlist(struct weft_conn *conn)
{
	if (conn->busy)
		return;
	conn->busy = true;
	conn->iface->busy_count++;
	TAILQ_INSERT_TAIL(&conn->iface->busy, conn, busy_link);
}

void rail_schedule(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	enlist(conn);
	iface->has_news = true;
	if (!iface->polling)
		rail_core->need_poll(iface->route);
}

void rail_unschedule(struct weft_conn *conn)
{
	if (!conn->busy)
		return;
	conn->busy = false;
	conn->iface->busy_count--;
	TAILQ_REMOVE(&conn->iface->busy, conn, busy_link);
}

static WEFT_NOINLINE int attend(struct weft_iface *iface)
{
	int moved = 0;

	iface->has_news = false;
	for (size_t n = iface->busy_count; n && iface->busy_count; n--) {
		struct weft_conn *conn = TAILQ_FIRST(&iface->busy);
		bool blocked;

		rail_unschedule(conn);
		moved += rail_lanes_retire(conn);
		blocked = rail_pieces_push(conn, &moved);
		if (iface->pd->flushes && !conn->failed)
			blocked |= rail_lanes_flush(conn, &moved);
		blocked |= !conn->failed && rail_frames_push(conn, &moved);
		moved += rail_transfers_complete(conn);
		/* The lane will wake us when it has room. */
		if (blocked)
			enlist(conn);
	}
	return moved;
}

static int poll_iface(struct weft_iface *iface)
{
	int found = 0;

	iface->polling = true;
	for (size_t i = 0; i < iface->pd->count; i++)
		if (iface->rails[i].inner)
			found += iface->inner->poll(iface->rails[i].inner);
	if (iface->busy_count)
		found += attend(iface);
	iface->polling = false;
	return found ? found : iface->has_news;
}

static int arm(struct weft_iface *iface)
{
	for (size_t i = 0; i < iface->pd->count; i++) {
		int ret = iface->rails[i].inner
				  ? iface->inner->arm(iface->rails[i].inner)
				  : 0;

		if (ret)
			return ret;
	}
	return iface->has_news ? WEFT_RETRY : 0;
}

static uint32_t flags_of(struct weft_conn *conn)
{
	const struct rail_lane *lane = rail_any_lane(conn);

	return lane ? conn->iface->inner->flags(lane->inner) : 0;
}

static enum weft_bulk plan(struct weft_conn *conn, size_t length)
{
	const struct rail_lane *lane = rail_any_lane(conn);

	return lane ? conn->iface->inner->plan(lane->inner, length)
		    : WEFT_BULK_FRAMES;
}

void rail_fill_ops(const struct weft_pd *pd, struct weft_transport_ops *ops)
{
	const struct weft_transport_ops *inner = &pd->inner;

	*ops = (struct weft_transport_ops){
		.abi = WEFT_TRANSPORT_ABI,
		.size = sizeof(*ops),
		.query = inner->query,
		.open = open_iface,
		.close = close_iface,
		.prepare = rail_prepare,
		.connect = rail_connect,
		.disconnect = rail_disconnect,
		.send = rail_send,
		.poll = poll_iface,
		.arm = inner->arm ? arm : NULL,
		.put = inner->put ? rail_put : NULL,
		.get = inner->get ? rail_get : NULL,
		.put_data = inner->put_data ? rail_put_data : NULL,
		.flush = inner->flush ? rail_flush : NULL,
		.atomic = inner->atomic ? rail_atomic : NULL,
		.plan = inner->plan ? plan : NULL,
		.flags = inner->flags ? flags_of : NULL,
		.unsent = inner->unsent ? rail_unsent : NULL,
		.adopt = inner->adopt ? rail_adopt : NULL,
	};
	rail_fill_memory_ops(pd, ops);
}

void weft_rails_print_stats(const struct weft_route *route, char *line,
			    size_t size)
{
	const struct weft_iface *iface = route->iface;

	weft_append(line, size, " failovers=%" PRIu64, iface->failovers);
	for (size_t i = 0; i < iface->pd->count; i++)
		weft_append(line, size, " rail%zu=%s rail%zu_bytes=%" PRIu64, i,
			    iface->pd->rails[i].label.name, i,
			    iface->rails[i].bytes);
}
