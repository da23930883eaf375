/* The MPI transport: its table, and the slots that open and close things. */
#include <string.h>
#include <unistd.h>

#include "conn.h"
#include "dial.h"
#include "drain_thread.h"
#include "frame.h"
#include "job.h"
#include "transfer.h"
#include "window.h"

enum {
	/* A frame is copied once more on each side than a get, which costs a
	 * round trip, an attachment and a probe. */
	EAGER_LIMIT = 32768,
	BULK_MIN = 32768,
	LINGER_MILLISECONDS = 200,
};

static int mpi_query(const struct weft_host *services,
		     struct weft_transport_info *info, char *why)
{
	struct settings settings;
	int status;

	host = services;
	status = library_check(why);
	if (!status)
		status = library_settings(&settings, why);
	if (status)
		return status;
	library_describe(&settings, info);
	info->max_frame = FRAME_MAX;
	info->eager_limit = EAGER_LIMIT;
	info->bulk_min = BULK_MIN;
	return 0;
}

static int mpi_locate(struct weft_location *location, char *why)
{
	int status = library_check(why);
	struct weft_iface *iface;

	if (status)
		return status;
	world_lock();
	iface = iface_get(location->endpoint);
	world_unlock();
	if (!iface)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	location->job = job_get()->id;
	location->rank = job_get()->rank;
	return 0;
}

static int open_locked(struct weft_route *route, uint64_t endpoint,
		       struct weft_iface **result, char *why)
{
	struct weft_iface *iface;
	int status = world.joining ? 0 : world_check(why);

	if (!status && world.active)
		status = stream_reserve(world.open_count + 1, why);
	if (status)
		return status;
	iface = iface_get(endpoint);
	if (!iface)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	iface->route = route;
	world.open_count++;
	drain_thread_dismiss();
	*result = iface;
	return 0;
}

static int mpi_open(struct weft_route *route, uint64_t endpoint,
		    struct weft_transport_info *info, struct weft_iface **iface,
		    char *why)
{
	int status = library_check(why);

	if (!status)
		status = world_join(why);
	if (status)
		return status;
	world_lock();
	status = open_locked(route, endpoint, iface, why);
	if (!status)
		library_describe(&world.settings, info);
	if (!status && world.cuda)
		info->flags |= WEFT_TRANSPORT_CUDA;
	world_unlock();
	return status;
}

/* The process may not call MPI again for a long time, so give what it has sent
 * a moment to leave. */
static void linger(void)
{
	for (int i = 0; i < LINGER_MILLISECONDS && world.active; i++) {
		stream_drain();
		if (!stream_reap())
			return;
		world_unlock();
		usleep(1000);
		world_lock();
	}
}

static void mpi_close(struct weft_iface *iface)
{
	world_lock();
	iface_destroy(iface);
	if (!--world.open_count)
		linger();
	if (!world.open_count)
		drain_thread_start();
	world_unlock();
}

static int mpi_prepare(struct weft_iface *iface, struct weft_peer *peer,
		       struct weft_offer *offer, struct weft_conn **result,
		       char *why)
{
	struct offer mine = {.version = WIRE_VERSION,
			     .endpoint = iface->endpoint};
	struct weft_conn *conn;
	int status = world_await(why);

	if (status)
		return status;
	world_lock();
	conn = conn_new(iface);
	if (conn)
		conn->peer = peer;
	world_unlock();
	if (!conn)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	mine.token = world.token;
	mine.rank = world.rank;
	mine.serial = conn->serial;
	memcpy(offer->data, &mine, sizeof(mine));
	offer->length = sizeof(mine);
	*result = conn;
	return 0;
}

static int mpi_connect(struct weft_conn *conn, const struct weft_offer *offer,
		       char *why)
{
	struct offer theirs = {0};
	int status;

	if (offer->length == sizeof(theirs))
		memcpy(&theirs, offer->data, sizeof(theirs));
	if (theirs.version != WIRE_VERSION || !theirs.serial)
		return weft_explain(why, -FI_EINVAL,
				    "the peer runs another version of the mpi "
				    "transport");
	world_lock();
	status = dial_find_rank(theirs.token == world.token, theirs.rank,
				&conn->rank, why);
	if (!status) {
		conn->endpoint = theirs.endpoint;
		conn->peer_serial = theirs.serial;
		status = conn_open(conn, NULL, 0, why);
	}
	world_unlock();
	return status;
}

static void mpi_disconnect(struct weft_conn *conn)
{
	world_lock();
	conn_destroy(conn);
	world_unlock();
}

const struct weft_transport_ops weft_transport = {
	.abi = WEFT_TRANSPORT_ABI,
	.size = sizeof(struct weft_transport_ops),
	.query = mpi_query,
	.open = mpi_open,
	.close = mpi_close,
	.prepare = mpi_prepare,
	.connect = mpi_connect,
	.disconnect = mpi_disconnect,
	.send = frame_send,
	.poll = frame_poll,
	.expose = window_expose,
	.conceal = window_conceal,
	.unpack = window_unpack,
	.release = window_release,
	.put = transfer_put,
	.get = transfer_get,
	.atomic = transfer_atomic,
	.locate = mpi_locate,
	.dial = dial_peer,
};
