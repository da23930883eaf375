#include "dial.h"

#include <stdlib.h>

#include "job.h"

int dial_find_rank(bool same_job, uint64_t number, struct rank **rank,
		   char *why)
{
	int status = world_check(why);

	if (status)
		return status;
	if (!same_job || number >= (uint64_t)world.size)
		return weft_explain(
			why, -FI_EHOSTUNREACH,
			"the peer belongs to another MPI job: start both "
			"programs with one mpirun");
	*rank = stream_rank((int)number);
	return *rank ? 0 : weft_explain(why, -FI_ENOMEM, "out of memory");
}

static int find_location(const struct weft_location *location,
			 struct rank **rank, char *why)
{
	return dial_find_rank(location->job == job_get()->id, location->rank,
			      rank, why);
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

static int dial_now(struct weft_conn **conn, struct weft_iface *iface,
		    const struct weft_location *location, const void *greeting,
		    size_t length, char *why)
{
	struct rank *rank = NULL;
	int status = find_location(location, &rank, why);

	if (status)
		return status;
	*conn = conn_for_peer(iface, rank, location->endpoint);
	if (!*conn)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	return conn_open(*conn, greeting, length, why);
}

/* The connection has no credit until dial_deferred opens it. */
static int dial_later(struct weft_conn **result, struct weft_iface *iface,
		      const struct weft_location *location,
		      const void *greeting, size_t length, char *why)
{
	struct weft_conn *conn = *result = conn_new(iface);

	if (conn)
		conn->greeting = message_copy(greeting, length);
	if (!conn || !conn->greeting)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	conn->dialled = true;
	conn->location = *location;
	conn->endpoint = location->endpoint;
	conn->deadline = weft_now() + world.settings.timeout;
	conn_make_ready(conn);
	return 0;
}

int dial_peer(struct weft_iface *iface, struct weft_peer *peer,
	      const struct weft_location *location, const void *greeting,
	      size_t length, struct weft_conn **result, char *why)
{
	struct weft_conn *conn = NULL;
	int status;

	world_lock();
	status = (world.joining ? dial_later : dial_now)(&conn, iface, location,
							 greeting, length, why);
	if (conn && status) {
		conn_destroy(conn);
	} else if (conn) {
		conn->peer = peer;
		*result = conn;
	}
	world_unlock();
	return status;
}

static void resume(struct weft_conn *conn)
{
	struct message *greeting = conn->greeting;
	char why[WEFT_REASON_SIZE];
	int status;

	if (!greeting || conn->status)
		return;
	conn->greeting = NULL;
	status = find_location(&conn->location, &conn->rank, why);
	if (!status)
		status = conn_open(conn, greeting->data, greeting->length, why);
	if (status)
		conn_break(conn, status, why);
	free(greeting);
}

void dial_deferred(void)
{
	conn_for_each(resume);
}
