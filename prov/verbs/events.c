/*
 * The device's asynchronous events.
 *
 * The interfaces of a domain share one stream of events, and run on different
 * threads.  Whichever reads an event notes it in the object that it is about,
 * and wakes that object's interface.  The object cannot go meanwhile, because
 * destroying a queue waits until its events have been acknowledged.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "verbs.h"

static void fail_all(struct weft_iface *iface, int status, const char *why)
{
	struct weft_conn *conn;

	for (size_t i = 0; i < VERBS_BUCKETS; i++)
		LIST_FOREACH(conn, &iface->buckets[i], bucket)
			verbs_conn_fail(conn, status, "%s", why);
}

void verbs_iface_fail(struct weft_iface *iface, const char *cause)
{
	if (iface->fatal[0])
		return;
	weft_explain(iface->fatal, 0, "%s has failed: %s", iface->port.name,
		     cause);
	fail_all(iface, -FI_EIO, iface->fatal);
}

/* Hardware rides out a short outage by resending, and gives up on a long one.
 * Soft-RoCE would resend for ever. */
static void port_changed(struct weft_iface *iface, const char *text)
{
	struct verbs_port *port = &iface->port;
	char why[WEFT_REASON_SIZE];

	verbs_core->log(WEFT_LOG_WARN, "verbs: port %u of %s: %s", port->number,
			port->name, text);
	if (verbs_is_soft_roce(port) && verbs_port_refresh(port, why))
		fail_all(iface, -FI_ENETDOWN, why);
}

static void wake(struct weft_iface *iface)
{
	iface->events.pending = true;
	eventfd_write(iface->events.wake_fd, 1);
}

static void note_fatal(struct weft_iface *iface, const char *text)
{
	iface->events.fatal = text;
	wake(iface);
}

/* With the pd's mutex. */
static void note(struct weft_pd *pd, const struct ibv_async_event *event)
{
	const char *text = ibv_event_type_str(event->event_type);
	struct weft_iface *iface;
	struct weft_conn *conn;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		conn = event->element.qp->qp_context;
		if (conn) {
			conn->stopped_by = text;
			wake(conn->iface);
		}
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		/* On an open connection, a failed completion or one of the
		 * events above says why it stopped. */
		conn = event->element.qp->qp_context;
		if (conn) {
			conn->last_wqe_reached = true;
			wake(conn->iface);
		}
		break;
	case IBV_EVENT_CQ_ERR:
		if (event->element.cq->cq_context)
			note_fatal(event->element.cq->cq_context, text);
		break;
	case IBV_EVENT_SRQ_ERR:
		note_fatal(event->element.srq->srq_context, text);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		LIST_FOREACH(iface, &pd->ifaces, link)
			note_fatal(iface, text);
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_LID_CHANGE:
		if (event->element.port_num != pd->port.number)
			break;
		LIST_FOREACH(iface, &pd->ifaces, link) {
			iface->events.port = text;
			wake(iface);
		}
		break;
	default:
		verbs_core->log(WEFT_LOG_INFO, "verbs: %s: %s", pd->port.name,
				text);
	}
}

static void act_on_notes(struct weft_iface *iface)
{
	const char *fatal = iface->events.fatal;
	const char *port = atomic_exchange(&iface->events.port, NULL);
	struct weft_conn *conn;

	if (fatal)
		verbs_iface_fail(iface, fatal);
	if (port)
		port_changed(iface, port);
	for (size_t i = 0; i < VERBS_BUCKETS; i++)
		LIST_FOREACH(conn, &iface->buckets[i], bucket)
			if (conn->stopped_by)
				verbs_conn_fail(
					conn, -FI_EIO,
					"the queue pair on %s has stopped: %s",
					iface->port.name, conn->stopped_by);
}

void verbs_events_read(struct weft_iface *iface)
{
	struct weft_pd *pd = iface->pd;
	struct ibv_async_event event;
	eventfd_t count;
	bool pending;

	pthread_mutex_lock(&pd->mutex);
	while (ibv_get_async_event(pd->port.context, &event) == 0) {
		note(pd, &event);
		ibv_ack_async_event(&event);
	}
	pending = iface->events.pending;
	iface->events.pending = false;
	if (pending)
		eventfd_read(iface->events.wake_fd, &count);
	pthread_mutex_unlock(&pd->mutex);
	if (pending)
		act_on_notes(iface);
}

/* Returns `fd`, or closes it and returns a negative errno. */
static int watch_new(struct weft_iface *iface, int fd)
{
	int status = fd < 0 ? -errno : iface->host->watch(iface->route, fd);

	if (status && fd >= 0)
		close(fd);
	return status ? status : fd;
}

static void unwatch_and_close(struct weft_iface *iface, int fd)
{
	iface->host->unwatch(iface->route, fd);
	close(fd);
}

/* One epoll set may serve several interfaces, and takes a descriptor once. */
int verbs_events_open(struct weft_iface *iface, char *why)
{
	struct verbs_events *events = &iface->events;
	struct weft_pd *pd = iface->pd;

	events->device_fd = watch_new(
		iface, fcntl(pd->port.context->async_fd, F_DUPFD_CLOEXEC, 0));
	if (events->device_fd < 0)
		return verbs_explain_errno(why, -events->device_fd,
					   "watch the device");
	events->wake_fd =
		watch_new(iface, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (events->wake_fd < 0) {
		unwatch_and_close(iface, events->device_fd);
		return verbs_explain_errno(why, -events->wake_fd,
					   "watch the device");
	}
	pthread_mutex_lock(&pd->mutex);
	LIST_INSERT_HEAD(&pd->ifaces, iface, link);
	pthread_mutex_unlock(&pd->mutex);
	return 0;
}

void verbs_events_close(struct weft_iface *iface)
{
	pthread_mutex_lock(&iface->pd->mutex);
	LIST_REMOVE(iface, link);
	pthread_mutex_unlock(&iface->pd->mutex);
	unwatch_and_close(iface, iface->events.wake_fd);
	unwatch_and_close(iface, iface->events.device_fd);
}
