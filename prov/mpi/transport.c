/* The MPI transport: its table, and the slots that open and close things. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conn.h"
#include "frame.h"
#include "job.h"
#include "porter.h"
#include "transfer.h"
#include "window.h"

enum {
	/* A frame is copied once more on each side than a get, which costs a
	 * round trip, an attachment and a probe. */
	EAGER_LIMIT = 32768,
	BULK_MIN = 32768,
	LINGER_MILLISECONDS = 200,
};

static unsigned int open_count;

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
		return explain(why, -FI_ENOMEM, "out of memory");
	location->job = job_get()->id;
	location->rank = job_get()->rank;
	return 0;
}

static int check_active(char *why)
{
	return world.active ? 0
			    : explain(why, -FI_ESHUTDOWN,
				      "this process has finalised MPI");
}

static int open_locked(struct weft_route *route, uint64_t endpoint,
		       struct weft_iface **result, char *why)
{
	struct weft_iface *iface;
	int status = check_active(why);

	if (!status)
		status = stream_reserve(open_count + 1, why);
	if (status)
		return status;
	iface = iface_get(endpoint);
	if (!iface)
		return explain(why, -FI_ENOMEM, "out of memory");
	iface->route = route;
	open_count++;
	porter_dismiss();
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
	if (!--open_count)
		linger();
	if (!open_count)
		porter_start();
	world_unlock();
}

static int mpi_prepare(struct weft_iface *iface, struct weft_peer *peer,
		       struct weft_offer *offer, struct weft_conn **result,
		       char *why)
{
	struct offer mine = {
		.version = WIRE_VERSION,
		.token = world.token,
		.endpoint = iface->endpoint,
		.rank = world.rank,
	};
	struct weft_conn *conn;

	world_lock();
	conn = conn_new(iface);
	if (conn)
		conn->peer = peer;
	world_unlock();
	if (!conn)
		return explain(why, -FI_ENOMEM, "out of memory");
	mine.serial = conn->serial;
	memcpy(offer->data, &mine, sizeof(mine));
	offer->length = sizeof(mine);
	*result = conn;
	return 0;
}

static int find_rank(bool same_job, uint64_t number, struct rank **rank,
		     char *why)
{
	int status = check_active(why);

	if (status)
		return status;
	if (!same_job || number >= (uint64_t)world.size)
		return explain(
			why, -FI_EHOSTUNREACH,
			"the peer belongs to another MPI job: start both "
			"programs with one mpirun");
	*rank = stream_rank((int)number);
	return *rank ? 0 : explain(why, -FI_ENOMEM, "out of memory");
}

static int mpi_connect(struct weft_conn *conn, const struct weft_offer *offer,
		       char *why)
{
	struct offer theirs = {0};
	int status;

	if (offer->length == sizeof(theirs))
		memcpy(&theirs, offer->data, sizeof(theirs));
	if (theirs.version != WIRE_VERSION || !theirs.serial)
		return explain(why, -FI_EINVAL,
			       "the peer runs another version of the mpi "
			       "transport");
	world_lock();
	status = find_rank(theirs.token == world.token, theirs.rank,
			   &conn->rank, why);
	if (!status) {
		conn->endpoint = theirs.endpoint;
		conn->peer_serial = theirs.serial;
		status = conn_open(conn, NULL, 0, why);
	}
	world_unlock();
	return status;
}

/* Takes over the peer's dial if that has arrived, or makes a connection. */
static struct weft_conn *conn_for_peer(struct weft_iface *iface,
				       struct rank *rank, uint64_t endpoint)
{
	struct weft_conn *conn = conn_find(iface, rank, endpoint);

	if (conn && !conn->peer && !STAILQ_EMPTY(&conn->inbox)) {
		struct message *greeting = STAILQ_FIRST(&conn->inbox);

		STAILQ_REMOVE_HEAD(&conn->inbox, link);
		free(greeting);
		return conn;
	}
	conn = conn_new(iface);
	if (!conn)
		return NULL;
	conn->dialled = true;
	conn->rank = rank;
	conn->endpoint = endpoint;
	return conn;
}

static int mpi_dial(struct weft_iface *iface, struct weft_peer *peer,
		    const struct weft_location *location, const void *greeting,
		    size_t length, struct weft_conn **result, char *why)
{
	struct weft_conn *conn;
	struct rank *rank = NULL;
	int status;

	world_lock();
	status = find_rank(location->job == job_get()->id, location->rank,
			   &rank, why);
	if (status)
		goto unlock;
	conn = conn_for_peer(iface, rank, location->endpoint);
	if (!conn) {
		status = explain(why, -FI_ENOMEM, "out of memory");
		goto unlock;
	}
	conn->peer = peer;
	status = conn_open(conn, greeting, length, why);
	if (status)
		conn_destroy(conn);
	else
		*result = conn;
unlock:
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
	.dial = mpi_dial,
};
