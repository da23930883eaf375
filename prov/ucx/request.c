/*
 * The life of a call that UCX does not finish at once.
 *
 *   conn->active --> iface->finished --> the core, from poll
 *        |
 *        +--> iface->orphans, at disconnect, until UCX lets go
 */
#include <stdlib.h>

#include "ucx.h"

struct ucx_request *ucx_request_new(struct weft_conn *conn, struct weft_op *op)
{
	struct ucx_request *request = malloc(sizeof(*request));

	if (!request) {
		ucx_conn_fail(conn, UCS_ERR_NO_MEMORY);
		return NULL;
	}
	conn->iface->unfinished++;
	request->iface = conn->iface;
	request->conn = conn;
	request->op = op;
	request->finish = NULL;
	request->served = 0;
	request->copy = NULL;
	request->key = NULL;
	request->memory = NULL;
	request->mapped = NULL;
	return request;
}

struct ucx_request *ucx_request_admit(struct weft_conn *conn,
				      struct weft_op *op)
{
	return !conn->failed && conn->posted < UCX_MAX_POSTED
		       ? ucx_request_new(conn, op)
		       : NULL;
}

bool ucx_request_add_copy(struct ucx_request *request)
{
	request->copy = malloc(request->length);
	if (request->copy)
		return true;
	ucx_conn_fail(request->conn, UCS_ERR_NO_MEMORY);
	ucx_request_free(request);
	return false;
}

void ucx_request_free(struct ucx_request *request)
{
	request->iface->unfinished--;
	if (request->memory)
		ucx_memory_drop(request->memory);
	if (request->mapped)
		ucp_mem_unmap(request->iface->pd->contexts[0], request->mapped);
	free(request->copy);
	free(request);
}

void ucx_request_free_all(struct ucx_requests *requests)
{
	struct ucx_request *request, *next;

	for (request = TAILQ_FIRST(requests); request; request = next) {
		next = TAILQ_NEXT(request, link);
		ucx_request_free(request);
	}
	TAILQ_INIT(requests);
}

ucp_request_param_t ucx_request_param(struct ucx_request *request)
{
	/* Left to detect the memory's type, UCX would hook the allocators. */
	return (ucp_request_param_t){
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
				UCP_OP_ATTR_FIELD_USER_DATA |
				UCP_OP_ATTR_FIELD_MEMORY_TYPE,
		.cb.send = ucx_request_ended,
		.user_data = request,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
}

int ucx_request_track(struct ucx_request *request, ucs_status_ptr_t handle)
{
	struct weft_conn *conn = request->conn;
	int ret = WEFT_DONE;

	if (UCS_PTR_IS_PTR(handle)) {
		TAILQ_INSERT_TAIL(&conn->active, request, link);
		conn->posted += request->op != NULL;
		ucx_host->need_poll(conn->iface->route);
		return WEFT_POSTED;
	}
	if (!handle && request->finish)
		request->finish(request);
	/* A put or get that UCX's configuration lacks goes by frames. */
	if (UCS_PTR_RAW_STATUS(handle) == UCS_ERR_UNSUPPORTED && request->op) {
		ret = -FI_EOPNOTSUPP;
	} else if (handle) {
		ucx_conn_fail(conn, UCS_PTR_STATUS(handle));
		ret = WEFT_RETRY;
	}
	ucx_request_free(request);
	return ret;
}

void ucx_request_report(struct ucx_request *request, int status)
{
	request->status = status;
	TAILQ_INSERT_TAIL(&request->iface->finished, request, link);
}

/* An error breaks the connection, and the core then ends the call itself. */
void ucx_request_ended(void *handle, ucs_status_t status, void *argument)
{
	struct ucx_request *request = argument;
	struct weft_conn *conn = request->conn;

	ucp_request_free(handle);
	if (!conn) {
		TAILQ_REMOVE(&request->iface->orphans, request, link);
		ucx_request_free(request);
		return;
	}
	TAILQ_REMOVE(&conn->active, request, link);
	if (status != UCS_OK)
		ucx_conn_fail(conn, status);
	else if (request->finish)
		request->finish(request);

	if (status == UCS_OK && request->op)
		ucx_request_report(request, 0);
	else
		ucx_request_free(request);
}
