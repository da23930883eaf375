#include "spy.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <ucp/api/ucp.h>

#define REAL_IN(library, name)                                                 \
	((__typeof__(&(name)))dlsym(dlopen(library, RTLD_NOW | RTLD_NOLOAD),   \
				    #name))
#define REAL(name) REAL_IN("libucp.so.0", name)

struct spy spy;

static ucp_mem_h cuda_handle; /* the last */

void *ibv_reg_mr(void *pd, void *base, size_t length, int access);
void *ibv_reg_mr_iova2(void *pd, void *base, size_t length, uint64_t iova,
		       unsigned int access);

void *ibv_reg_mr(void *pd, void *base, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, base, length, (uintptr_t)base, access);
}

void *ibv_reg_mr_iova2(void *pd, void *base, size_t length, uint64_t iova,
		       unsigned int access)
{
	spy.registrations++;
	return REAL_IN("libibverbs.so.1", ibv_reg_mr_iova2)(pd, base, length,
							    iova, access);
}

void ucp_get_version(unsigned *major_version, unsigned *minor_version,
		     unsigned *release_number)
{
	REAL(ucp_get_version)(major_version, minor_version, release_number);
	if (spy.claims_newer && *minor_version < 16)
		*minor_version = 16;
}

ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name,
			       const char *value)
{
	if (!strcmp(name, "NET_DEVICES"))
		snprintf(spy.devices, sizeof(spy.devices), "%s", value);
	if (!strcmp(name, "MAX_RMA_RAILS"))
		snprintf(spy.rails, sizeof(spy.rails), "%s", value);
	return REAL(ucp_config_modify)(config, name, value);
}

ucs_status_t ucp_context_query(ucp_context_h context_p,
			       ucp_context_attr_t *attr)
{
	ucs_status_t status = REAL(ucp_context_query)(context_p, attr);

	if (spy.claims_cuda)
		attr->memory_types |= 1U << UCS_MEMORY_TYPE_CUDA;
	return status;
}

ucs_status_t ucp_worker_create(ucp_context_h context,
			       const ucp_worker_params_t *params,
			       ucp_worker_h *worker_p)
{
	spy.workers++;
	return REAL(ucp_worker_create)(context, params, worker_p);
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
	if (spy.claims_newer)
		fputs("#   lane[7]:  7:rc_mlx5/mlx5_1:1.0 md[7] -> "
		      "md[7]/ib/sysdev[255] rma_bw#1 amo#0\n",
		      stream);
	REAL(ucp_ep_print_info)(ep, stream);
}

ucs_status_t ucp_mem_map(ucp_context_h context,
			 const ucp_mem_map_params_t *params, ucp_mem_h *memh_p)
{
	const bool cuda = params->memory_type == UCS_MEMORY_TYPE_CUDA;
	ucp_mem_map_params_t on_host = *params;
	ucs_status_t status;

	on_host.memory_type = UCS_MEMORY_TYPE_HOST;
	status = REAL(ucp_mem_map)(context, &on_host, memh_p);
	spy.maps += status == UCS_OK;
	spy.cuda_maps += cuda;
	cuda_handle = cuda ? *memh_p : NULL;
	return status;
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh)
{
	spy.unmaps++;
	return REAL(ucp_mem_unmap)(context, memh);
}

ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h memh,
			   void **rkey_buffer_p, size_t *size_p)
{
	ucs_status_t status =
		REAL(ucp_rkey_pack)(context, memh, rkey_buffer_p, size_p);

	/* No memory domain has registered it. */
	if (spy.lacks_gpudirect && memh == cuda_handle)
		memset(*rkey_buffer_p, 0, sizeof(uint64_t));
	return status;
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer,
				ucp_rkey_h *rkey_p)
{
	spy.rkeys++;
	return REAL(ucp_ep_rkey_unpack)(ep, rkey_buffer, rkey_p);
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
	spy.rkeys--;
	REAL(ucp_rkey_destroy)(rkey);
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
	spy.rkeys_at_close = spy.rkeys;
	return REAL(ucp_ep_close_nbx)(ep, param);
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
	spy.flushes++;
	return REAL(ucp_ep_flush_nbx)(ep, param);
}

/* Returns the parameters that suit the real UCX. */
static ucp_request_param_t note(struct spy_transfer *transfer, uint64_t remote,
				size_t length, ucp_request_param_t param)
{
	*transfer = (struct spy_transfer){
		.remote = remote,
		.length = length,
		.has_handle = param.op_attr_mask & UCP_OP_ATTR_FIELD_MEMH,
		.is_cuda = param.memory_type == UCS_MEMORY_TYPE_CUDA,
	};
	param.memory_type = UCS_MEMORY_TYPE_HOST;
	return param;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count,
			     uint64_t remote_addr, ucp_rkey_h rkey,
			     const ucp_request_param_t *param)
{
	const bool is_vector = param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE;
	ucp_request_param_t real = note(&spy.put, remote_addr, count, *param);

	spy.puts++;
	spy.vector_puts += is_vector;
	if (is_vector && spy.claims_newer) {
		count = ((const ucp_dt_iov_t *)buffer)->length;
		buffer = ((const ucp_dt_iov_t *)buffer)->buffer;
		real.op_attr_mask &= ~UCP_OP_ATTR_FIELD_DATATYPE;
	}
	return REAL(ucp_put_nbx)(ep, buffer, count, remote_addr, rkey, &real);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count,
			     uint64_t remote_addr, ucp_rkey_h rkey,
			     const ucp_request_param_t *param)
{
	ucp_request_param_t real = note(&spy.get, remote_addr, count, *param);

	spy.gets++;
	return REAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, &real);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode,
				   const void *buffer, size_t count,
				   uint64_t remote_addr, ucp_rkey_h rkey,
				   const ucp_request_param_t *param)
{
	spy.atomics++;
	return REAL(ucp_atomic_op_nbx)(ep, opcode, buffer, count, remote_addr,
				       rkey, param);
}
