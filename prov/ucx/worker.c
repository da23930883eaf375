/* Making and destroying workers, and knowing whether the process has any. */
#include <signal.h>
#include <string.h>

#include "ucx.h"

static atomic_uint open_count;
static bool inherited;

static void after_fork(void)
{
	inherited |= open_count != 0;
}

__attribute__((constructor)) static void watch_fork(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

void ucx_use_begin(void)
{
	ucx_log_capture();
	open_count++;
}

/* A worker that is left keeps UCX's thread. */
void ucx_use_end(bool workers_are_gone)
{
	open_count -= workers_are_gone;
	ucx_log_release();
}

int ucx_check_fork(char *why)
{
	if (!inherited)
		return 0;
	return weft_explain(
		why, -FI_EOPNOTSUPP,
		"this process was forked while UCX was in use, and "
		"lacks UCX's thread: list tcp in FI_WEFT_TRANSPORT, "
		"or fork before opening an endpoint");
}

static ucs_status_t set_handlers(struct weft_iface *iface, ucp_worker_h worker)
{
	static const struct {
		enum ucx_message id;
		ucp_am_recv_callback_t callback;
	} handlers[] = {{UCX_MESSAGE_FRAME, ucx_frame_arrived},
			{UCX_MESSAGE_WORDS, ucx_words_arrived},
			{UCX_MESSAGE_HELLO, ucx_hello_arrived},
			{UCX_MESSAGE_BULK, ucx_bulk_arrived}};
	ucs_status_t status = UCS_OK;

	for (size_t i = 0;
	     i < sizeof(handlers) / sizeof(*handlers) && status == UCS_OK;
	     i++) {
		const ucp_am_handler_param_t param = {
			.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
				      UCP_AM_HANDLER_PARAM_FIELD_CB |
				      UCP_AM_HANDLER_PARAM_FIELD_ARG,
			.id = handlers[i].id,
			.cb = handlers[i].callback,
			.arg = iface,
		};

		status = ucp_worker_set_am_recv_handler(worker, &param);
	}
	return status;
}

void ucx_worker_close(const struct weft_iface *iface,
		      const struct ucx_worker *worker)
{
	if (iface->pd)
		pthread_mutex_lock(&iface->pd->setup_mutex);
	if (worker->handle)
		ucp_worker_destroy(worker->handle);
	if (iface->pd)
		pthread_mutex_unlock(&iface->pd->setup_mutex);
	else if (worker->context)
		ucp_cleanup(worker->context);
}

/* UCX starts a thread, which must not take the application's signals.  A
 * context's first worker writes to it without a lock. */
static ucs_status_t create(struct weft_pd *pd, struct ucx_worker *worker)
{
	const ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	sigset_t all, before;
	ucs_status_t status;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	if (pd)
		pthread_mutex_lock(&pd->setup_mutex);
	status = ucp_worker_create(worker->context, &params, &worker->handle);
	if (pd)
		pthread_mutex_unlock(&pd->setup_mutex);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status == UCS_OK
		       ? ucp_worker_get_efd(worker->handle, &worker->event_fd)
		       : status;
}

/* Close the worker whatever this returns. */
static int open_worker(const struct weft_iface *iface, size_t index,
		       struct ucx_worker *worker, char *why)
{
	int ret = iface->pd ? ucx_pd_context(iface->pd, index, &worker->context,
					     why)
			    : ucx_context_open(&iface->devices, false,
					       &worker->context, why);
	ucs_status_t status = ret ? UCS_OK : create(iface->pd, worker);

	return status == UCS_OK
		       ? ret
		       : ucx_explain(status, "UCX cannot make a worker", why);
}

int ucx_workers_open(struct weft_iface *iface, size_t count,
		     struct ucx_worker *workers, char *why)
{
	ucs_status_t status;
	int ret = 0;

	memset(workers, 0, count * sizeof(*workers));
	for (size_t i = 0; i < count && !ret; i++)
		ret = open_worker(iface, i, &workers[i], why);
	if (!ret && (status = set_handlers(iface, workers->handle)) != UCS_OK)
		ret = ucx_explain(status, "UCX cannot take messages", why);
	for (size_t i = 0; ret && i < count; i++)
		ucx_worker_close(iface, &workers[i]);
	return ret;
}
