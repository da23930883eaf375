/* The device's asynchronous events, and the end of closed connections. */
#include "verbs.h"

/* Some drivers never say that a stopped queue pair has taken its last receive
 * buffer.  After this long it has. */
enum {
	DRAIN_SECONDS = 2
};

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

/* Hardware resends through a short outage and reports a long one.  Soft-RoCE
 * would resend for ever. */
static void port_changed(struct weft_iface *iface, const char *text)
{
	struct verbs_port *port = &iface->port;
	char why[WEFT_REASON_SIZE];

	verbs_host->log(WEFT_LOG_WARN, "verbs: port %u of %s: %s", port->number,
			port->name, text);
	if (verbs_is_soft_roce(port) && verbs_port_refresh(port, why))
		fail_all(iface, -FI_ENETDOWN, why);
}

static void queue_pair_stopped(struct weft_conn *conn, const char *text)
{
	verbs_conn_fail(conn, -FI_EIO, "the queue pair on %s has stopped: %s",
			conn->iface->port.name, text);
}

static void handle(struct weft_iface *iface,
		   const struct ibv_async_event *event)
{
	const char *text = ibv_event_type_str(event->event_type);
	struct weft_conn *conn;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		queue_pair_stopped(event->element.qp->qp_context, text);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		/* On an open connection, a failed completion or one of the
		 * events above says why it stopped. */
		conn = event->element.qp->qp_context;
		conn->last_wqe_reached = true;
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		verbs_iface_fail(iface, text);
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_LID_CHANGE:
		if (event->element.port_num == iface->port.number)
			port_changed(iface, text);
		break;
	default:
		verbs_host->log(WEFT_LOG_INFO, "verbs: %s: %s",
				iface->port.name, text);
	}
}

void verbs_events_read(struct weft_iface *iface)
{
	struct ibv_async_event event;

	while (ibv_get_async_event(iface->port.context, &event) == 0) {
		handle(iface, &event);
		ibv_ack_async_event(&event);
	}
}

static bool has_drained(const struct weft_conn *conn)
{

	if (conn->last_wqe_reached && conn->buffers == 0)
		return true;
	return weft_now() - conn->closed_at >= DRAIN_SECONDS * WEFT_SECOND;
}

/* A connection found drained is destroyed by the next call: the queues have
 * been emptied in between, so its receive buffers are back. */
void verbs_upkeep(struct weft_iface *iface)
{
	struct weft_conn *next;

	verbs_events_read(iface);
	for (struct weft_conn *conn = LIST_FIRST(&iface->closing); conn;
	     conn = next) {
		next = LIST_NEXT(conn, closing);
		if (conn->state == VERBS_DRAINED)
			verbs_conn_destroy(conn);
		else if (has_drained(conn))
			conn->state = VERBS_DRAINED;
	}
	verbs_transfers_resume(iface);
}
