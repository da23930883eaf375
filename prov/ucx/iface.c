/* The worker: opening it, polling it and sleeping on it. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "ucx.h"

enum {
	PATIENCE = 64, /* refusals to arm before napping */
	NAP_NS = 1000000,
};

static ucs_status_t handle(struct weft_iface *iface, enum ucx_message id,
			   ucp_am_recv_callback_t callback)
{
	const ucp_am_handler_param_t param = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
			      UCP_AM_HANDLER_PARAM_FIELD_CB |
			      UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.id = id,
		.cb = callback,
		.arg = iface,
	};

	return ucp_worker_set_am_recv_handler(iface->worker, &param);
}

static ucs_status_t create_worker(struct weft_iface *iface)
{
	const ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	ucs_status_t status =
		ucp_worker_create(iface->context, &params, &iface->worker);

	if (status == UCS_OK)
		status = handle(iface, UCX_MESSAGE_FRAME, ucx_frame_arrived);
	if (status == UCS_OK)
		status = handle(iface, UCX_MESSAGE_BULK, ucx_bulk_arrived);
	if (status == UCS_OK)
		status = ucp_dt_create_generic(&ucx_frame_type_ops, NULL,
					       &iface->frame_type);
	if (status == UCS_OK)
		status = ucp_worker_get_efd(iface->worker, &iface->event_fd);
	return status;
}

static int start(struct weft_iface *iface, char *why)
{
	ucs_status_t status;
	int ret = ucx_host->setting_number("ucx_zero_copy_min", 1, SIZE_MAX,
					   &iface->zero_copy_min, why);

	if (!ret)
		ret = ucx_context_open(&iface->context, why);
	if (ret)
		return ret;
	status = create_worker(iface);
	if (status != UCS_OK)
		return ucx_explain(status, "UCX cannot make a worker", why);

	iface->timer_fd =
		timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	ret = iface->timer_fd < 0
		      ? -errno
		      : ucx_host->watch(iface->route, iface->event_fd);
	if (ret)
		snprintf(why, WEFT_REASON_SIZE, "cannot wait for UCX: %s",
			 strerror(-ret));
	return ret;
}

/* UCX starts a thread, which must not take the application's signals. */
static int start_unsignalled(struct weft_iface *iface, char *why)
{
	sigset_t all, before;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	ret = start(iface, why);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return ret;
}

static void destroy(struct weft_iface *iface)
{
	if (iface->timer_fd >= 0)
		close(iface->timer_fd);
	if (iface->worker)
		ucp_worker_destroy(iface->worker);
	if (iface->frame_type)
		ucp_dt_destroy(iface->frame_type);
	if (iface->context)
		ucp_cleanup(iface->context);
	ucx_log_release();
	ucx_request_free_all(&iface->orphans);
	free(iface->conns);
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
	iface->route = route;
	iface->timer_fd = -1;
	TAILQ_INIT(&iface->finished);
	TAILQ_INIT(&iface->orphans);

	ucx_log_capture();
	ret = start_unsignalled(iface, why);
	if (ret) {
		destroy(iface);
		return ret;
	}
	*result = iface;
	return 0;
}

void ucx_close(struct weft_iface *iface)
{
	ucx_host->unwatch(iface->route,
			  iface->napping ? iface->timer_fd : iface->event_fd);
	destroy(iface);
}

/* Leaves for the next poll what these completions cause to finish. */
__attribute__((noinline)) static int report_finished(struct weft_iface *iface)
{
	struct ucx_requests batch = TAILQ_HEAD_INITIALIZER(batch);
	struct ucx_request *request;
	int count = 0;

	TAILQ_CONCAT(&batch, &iface->finished, link);
	TAILQ_FOREACH(request, &batch, link) {
		request->conn->posted--;
		ucx_host->complete(request->op, request->status);
		count++;
	}
	ucx_request_free_all(&batch);
	return count;
}

int ucx_poll(struct weft_iface *iface)
{
	int count = (int)ucp_worker_progress(iface->worker);

	if (!TAILQ_EMPTY(&iface->finished))
		count += report_finished(iface);
	if (count)
		iface->refusals = 0;
	return count;
}

static int set_napping(struct weft_iface *iface, bool napping)
{
	const int fds[] = {iface->event_fd, iface->timer_fd};

	if (napping == iface->napping)
		return 0;
	if (ucx_host->watch(iface->route, fds[napping]))
		return WEFT_RETRY;
	ucx_host->unwatch(iface->route, fds[!napping]);
	iface->napping = napping;
	return 0;
}

/* Nothing announces room in a peer's shared-memory queue, so UCX refuses to arm
 * for as long as that peer is stalled.  A timer then stands in for it. */
int ucx_arm(struct weft_iface *iface)
{
	const struct itimerspec nap = {.it_value.tv_nsec = NAP_NS};

	if (!TAILQ_EMPTY(&iface->finished))
		return WEFT_RETRY;
	if (ucp_worker_arm(iface->worker) == UCS_OK) {
		iface->refusals = 0;
		return set_napping(iface, false);
	}
	if (iface->refusals < PATIENCE) {
		iface->refusals++;
		return WEFT_RETRY;
	}
	timerfd_settime(iface->timer_fd, 0, &nap, NULL);
	return set_napping(iface, true);
}
