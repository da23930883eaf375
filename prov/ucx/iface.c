/* Interfaces: opening them, polling them and sleeping on them. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/descriptors.h"
#include "ucx.h"

enum {
	PATIENCE = 64, /* refusals to arm before napping */
	/* Naps double after each few, until anything happens. */
	FIRST_NAP_NS = 1000000,
	NAPS_ALIKE = 8,
	NAP_DOUBLINGS = 3,
	/* An unused second worker must still answer a peer's, which cannot
	 * sleep until then.  It is polled ever more rarely, down to this. */
	SECOND_GAP_MAX = 1024,
};

static int start(struct weft_iface *iface, bool atomics, char *why)
{
	unsigned int count =
		iface->pd ? ucx_pd_context_count(iface->pd, atomics) : 1;
	ucs_status_t status;
	int ret;

	iface->timer_fd =
		timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (iface->timer_fd < 0) {
		ret = -errno;
		return weft_explain(why, ret, "cannot make a timer: %s",
				    strerror(-ret));
	}
	ret = ucx_host->setting_number("ucx_bulk_min", 1, SIZE_MAX,
				       &iface->bulk_min, why);
	if (!ret && !iface->pd)
		ret = ucx_devices_settle(&iface->devices, why);
	if (!ret)
		ret = ucx_workers_open(iface, count, iface->workers, why);
	if (ret)
		return ret;
	iface->worker_count = count;
	status = ucp_dt_create_generic(&ucx_frame_type_ops, NULL,
				       &iface->frame_type);
	return status == UCS_OK
		       ? 0
		       : ucx_explain(status, "UCX cannot take messages", why);
}

/* Returns false if the core cannot watch it.  -1 stands for nothing. */
static bool watch(struct weft_iface *iface, size_t slot, int fd)
{
	int *watched = &iface->watched[slot];

	if (*watched == fd)
		return true;
	if (*watched >= 0)
		ucx_host->unwatch(iface->route, *watched);
	*watched = fd < 0 || ucx_host->watch(iface->route, fd) ? -1 : fd;
	return *watched == fd;
}

/* UCX takes its devices for a whole context, so one of our own is replaced
 * while it is still unused.  If that fails, UCX keeps its own choice. */
int ucx_follow_handshake(struct weft_iface *iface, struct weft_peer *peer,
			 char *why)
{
	struct ucx_worker fresh;
	char name[IF_NAMESIZE];
	bool needed = !iface->has_met_peer && !iface->pd &&
		      !iface->devices.rdma_only && !*iface->devices.interface &&
		      !getenv("UCX_NET_DEVICES") &&
		      !iface->host->interface(peer, name) &&
		      ucx_has_other_interfaces(name);

	if (needed && weft_descriptors_are_scarce())
		return weft_explain(why, -FI_EMFILE,
				    "too few descriptors are left");
	iface->has_met_peer = true;
	if (!needed)
		return 0;
	memcpy(iface->devices.interface, name, sizeof(name));
	if (ucx_workers_open(iface, 1, &fresh, why)) {
		ucx_host->log(WEFT_LOG_WARN, "cannot hold UCX to %s: %s", name,
			      why);
		return 0;
	}
	watch(iface, 0, -1);
	ucx_worker_close(iface, iface->workers);
	iface->workers[0] = fresh;
	ucx_host->log(WEFT_LOG_INFO, "UCX's TCP uses %s", name);
	return 0;
}

void ucx_close(struct weft_iface *iface)
{
	bool flushed;

	ucx_conns_stop(iface);
	flushed = ucx_end_worker_flush(iface);
	for (size_t i = 0; i < iface->worker_count; i++) {
		watch(iface, i, -1);
		/* It is never polled again, so it calls nothing of ours. */
		if (i || flushed)
			ucx_worker_close(iface, &iface->workers[i]);
	}
	if (!flushed && iface->pd)
		iface->pd->has_stray_worker = true;
	if (iface->frame_type)
		ucp_dt_destroy(iface->frame_type);
	if (iface->timer_fd >= 0)
		close(iface->timer_fd);
	ucx_request_free_all(&iface->orphans);
	ucx_use_end(flushed);
	ucx_conns_forget(iface);
	ucx_partners_free(iface);
	free(iface);
}

int ucx_open(struct weft_route *route, uint64_t endpoint,
	     struct weft_transport_info *info, struct weft_iface **result,
	     char *why)
{
	struct weft_iface *iface = calloc(1, sizeof(*iface));
	int ret;

	if (!iface)
		return ucx_explain(UCS_ERR_NO_MEMORY, "cannot open UCX", why);
	iface->host = info->host;
	iface->route = route;
	iface->endpoint = endpoint;
	iface->pd = info->pd;
	iface->devices = info->pd ? info->pd->devices : ucx_devices_for(info);
	iface->watched[0] = iface->watched[1] = -1;
	ucx_expect_second(iface);
	TAILQ_INIT(&iface->finished);
	TAILQ_INIT(&iface->orphans);

	ucx_use_begin();
	ret = start(iface, info->atomic_widths, why);
	if (ret) {
		ucx_close(iface);
		return ret;
	}
	if (iface->bulk_min)
		info->bulk_min = iface->bulk_min;
	*result = iface;
	return 0;
}

/* Leaves for the next poll what these completions cause to finish. */
static int report_finished(struct weft_iface *iface)
{
	struct ucx_requests batch = TAILQ_HEAD_INITIALIZER(batch);
	struct ucx_request *request;
	int count = 0;

	TAILQ_CONCAT(&batch, &iface->finished, link);
	TAILQ_FOREACH(request, &batch, link) {
		request->conn->posted--;
		iface->host->complete(request->op, request->status);
		count++;
	}
	ucx_request_free_all(&batch);
	return count;
}

static int poll_second(struct weft_iface *iface)
{
	int count = iface->worker_count > 1
			    ? (int)ucp_worker_progress(iface->workers[1].handle)
			    : 0;

	if (count || !LIST_EMPTY(&iface->opening))
		iface->second_gap = 1;
	else if (iface->second_gap < SECOND_GAP_MAX)
		iface->second_gap *= 2;
	iface->until_second = iface->second_gap;
	return count;
}

static WEFT_NOINLINE int poll_everything(struct weft_iface *iface)
{
	int count = (int)ucp_worker_progress(iface->workers[0].handle);

	if (iface->poll_second || !iface->until_second)
		count += poll_second(iface);
	if (!TAILQ_EMPTY(&iface->finished))
		count += report_finished(iface);
	if (!LIST_EMPTY(&iface->opening))
		count += ucx_opening_advance(iface);
	if (count)
		iface->refusals = 0;
	return count;
}

int ucx_poll(struct weft_iface *iface)
{
	if (!--iface->until_second ||
	    iface->unfinished | iface->refusals | iface->poll_second)
		return poll_everything(iface);
	return (int)ucp_worker_progress(iface->workers[0].handle);
}

/* A half-made TCP connection keeps an armed worker's descriptor ready. */
static bool arm_workers(struct weft_iface *iface)
{
	struct pollfd events[UCX_MAX_WORKERS];

	iface->until_second = 1;
	for (size_t i = 0; i < iface->worker_count; i++) {
		events[i] = (struct pollfd){.fd = iface->workers[i].event_fd,
					    .events = POLLIN};
		if (ucp_worker_arm(iface->workers[i].handle) != UCS_OK)
			return false;
	}
	if (poll(events, iface->worker_count, 0) > 0)
		return false;
	for (size_t i = 0; i < iface->worker_count; i++)
		if (!watch(iface, i, events[i].fd))
			return false;
	return true;
}

/* UCX cannot be slept on while a stalled peer leaves a connection half made, or
 * its shared-memory queue full.  A timer then stands in for it. */
int ucx_arm(struct weft_iface *iface)
{
	struct itimerspec nap = {0};

	if (!TAILQ_EMPTY(&iface->finished))
		return WEFT_RETRY;
	if (arm_workers(iface)) {
		iface->refusals = 0;
		return 0;
	}
	if (iface->refusals < PATIENCE + NAPS_ALIKE * NAP_DOUBLINGS)
		iface->refusals++;
	if (iface->refusals < PATIENCE)
		return WEFT_RETRY;
	nap.it_value.tv_nsec = (long)FIRST_NAP_NS
			       << (iface->refusals - PATIENCE) / NAPS_ALIKE;
	timerfd_settime(iface->timer_fd, 0, &nap, NULL);
	watch(iface, 1, -1);
	return watch(iface, 0, iface->timer_fd) ? 0 : WEFT_RETRY;
}
