/* Put and get. */
#include "ucx.h"

/* From zcopy_min on, UCX would register the buffer behind our back, and break
 * the connection if it could not. */
static int supply_handle(struct ucx_request *request,
			 const struct weft_rma *rma, ucp_request_param_t *param)
{
	const struct weft_pd *pd = request->iface->pd;
	const bool cuda = rma->flags & WEFT_RMA_CUDA;
	char why[WEFT_REASON_SIZE];

	/* UCX's copying protocols would only emulate it for device memory. */
	if (cuda && !(pd->cuda && rma->memory && rma->length >= pd->zcopy_min))
		return -FI_EOPNOTSUPP;
	if (rma->length < pd->zcopy_min)
		return 0;
	if (rma->memory) {
		request->memory = rma->memory;
		param->memh = ucx_memory_hold(rma->memory);
	} else {
		int ret = ucx_map(pd->contexts[0], rma->local, rma->length,
				  UCS_MEMORY_TYPE_HOST, &request->mapped, why);

		if (ret)
			return ret;
		param->memh = request->mapped;
	}
	param->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
	param->memory_type = ucx_memory_type(cuda);
	return 0;
}

/* UCX may send a short put through another NIC than the get by which flush.c
 * reads it back.  A vector takes the same way as that get. */
static ucs_status_ptr_t start_put(struct ucx_request *request,
				  const struct weft_rma *rma,
				  ucp_request_param_t *param)
{
	const struct weft_conn *conn = request->conn;

	request->range = (struct ucx_range){rma->remote, rma->length};
	request->finish = ucx_flush_note_put;
	if (conn->rma_lanes == 1 || rma->length >= conn->iface->pd->zcopy_min)
		return ucp_put_nbx(conn->ep, rma->local, rma->length,
				   rma->remote, rma->key->rkey, param);
	request->vector = (ucp_dt_iov_t){rma->local, rma->length};
	param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
	param->datatype = ucp_dt_make_iov();
	return ucp_put_nbx(conn->ep, &request->vector, 1, rma->remote,
			   rma->key->rkey, param);
}

static int post_to_ucx(struct ucx_request *request, const struct weft_rma *rma,
		       enum ucx_bulk_step step)
{
	ucp_request_param_t param = ucx_request_param(request);
	ucp_ep_h ep = request->conn->ep;
	int ret = supply_handle(request, rma, &param);

	if (ret) {
		ucx_request_free(request);
		return ret;
	}
	request->key = rma->key;
	return ucx_request_track(request,
				 step == UCX_BULK_PUT
					 ? start_put(request, rma, &param)
					 : ucp_get_nbx(ep, rma->local,
						       rma->length, rma->remote,
						       rma->key->rkey, &param));
}

/* bulk.c copies with the CPU at both ends, and reaches only exposed memory. */
static bool suits_bulk(const struct weft_conn *conn, const struct weft_rma *rma)
{
	return ucx_bulk_carries(conn, rma->length) &&
	       !rma->key->is_registered && !(rma->flags & WEFT_RMA_CUDA);
}

/* Where no NIC does them, UCX's own put and get check no key, and their target
 * aborts if we die before it has answered. */
static int move(struct weft_conn *conn, const struct weft_rma *rma,
		enum ucx_bulk_step step)
{
	const struct weft_key *key = rma->key;
	struct ucx_request *request;

	if (!key->rkey && !suits_bulk(conn, rma))
		return -FI_EOPNOTSUPP;
	request = ucx_request_admit(conn, rma->op);
	if (!request)
		return WEFT_RETRY;
	return key->rkey ? post_to_ucx(request, rma, step)
			 : ucx_bulk_start(request, rma, step);
}

int ucx_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return move(conn, rma, UCX_BULK_PUT);
}

int ucx_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return move(conn, rma, UCX_BULK_GET);
}
