#include "spy.h"

#include <dlfcn.h>
#include <endian.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#undef ibv_reg_mr

#define EXPORT __attribute__((visibility("default")))
#define REAL(name, version)                                                    \
	((__typeof__(&(name)))dlvsym(RTLD_NEXT, #name, "IBVERBS_" version))

struct spy spy;
/* The driver's own.  The devices of a test have one driver. */
static struct verbs_context driver;

void spy_forget(void)
{
	spy.doorbells = spy.requests = spy.reads = spy.registrations = 0;
}

long spy_not_ready_count(void)
{
	long total = 0;
	glob_t files;

	if (glob("/sys/class/infiniband/*/ports/1/hw_counters/*_rnr_err", 0,
		 NULL, &files))
		return -1;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");
		char text[32];

		if (!file || !fgets(text, sizeof(text), file))
			abort();
		total += strtol(text, NULL, 10);
		fclose(file);
	}
	globfree(&files);
	return total;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first,
		     struct ibv_send_wr **refused)
{
	spy.doorbells++;
	for (struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		int index = spy.requests++;

		if (spy.immediate)
			wr->imm_data = htobe32(spy.immediate);
		spy.reads += wr->opcode == IBV_WR_RDMA_READ;
		if (index < SPY_LOG_SIZE)
			spy.log[index] = (struct spy_request){
				wr->opcode, wr->send_flags,
				wr->num_sge ? wr->sg_list->length : 0,
				wr->wr.rdma.remote_addr};
	}
	return driver.context.ops.post_send(qp, first, refused);
}

static int query_port(struct ibv_context *context, uint8_t port,
		      struct ibv_port_attr *attr, size_t size)
{
	int error = driver.query_port(context, port, attr, size);

	if (spy.pkey_count)
		attr->pkey_tbl_len = spy.pkey_count;
	if (spy.max_msg_sz)
		attr->max_msg_sz = spy.max_msg_sz;
	if (spy.port_is_down)
		attr->state = IBV_PORT_DOWN;
	return error;
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	int error = driver.query_device_ex(context, input, attr, size);

	if (spy.on_demand && size == sizeof(*attr)) {
		attr->odp_caps.general_caps = IBV_ODP_SUPPORT;
		attr->odp_caps.per_transport_caps.rc_odp_caps = spy.on_demand;
	}
	return error;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device, "1.1")(device);
	struct verbs_context *table = context ? verbs_get_ctx(context) : NULL;

	if (!table)
		return context;
	if (!driver.query_port)
		driver = *table;
	context->ops.post_send = post_send;
	table->query_port = query_port;
	table->query_device_ex = query_device_ex;
	return context;
}

EXPORT int ibv_query_device(struct ibv_context *context,
			    struct ibv_device_attr *device_attr)
{
	int error = REAL(ibv_query_device, "1.1")(context, device_attr);

	if (spy.vendor_id)
		device_attr->vendor_id = spy.vendor_id;
	return error;
}

EXPORT int ibv_get_async_event(struct ibv_context *context,
			       struct ibv_async_event *event)
{
	if (!spy.port_event)
		return REAL(ibv_get_async_event, "1.1")(context, event);
	*event = (struct ibv_async_event){.element.port_num = spy.port_event,
					  .event_type = IBV_EVENT_PORT_ERR};
	spy.port_event = 0;
	return 0;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port_num,
			  int index, __be16 *pkey)
{
	if (!spy.pkey_count)
		return REAL(ibv_query_pkey, "1.1")(context, port_num, index,
						   pkey);
	*pkey = htobe16(spy.pkeys[index]);
	return 0;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *qp = REAL(ibv_create_qp, "1.1")(pd, qp_init_attr);

	spy.queue_pairs_made += !!qp;
	if (qp && ++spy.queue_pairs > spy.most_queue_pairs)
		spy.most_queue_pairs = spy.queue_pairs;
	return qp;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	int error = REAL(ibv_destroy_qp, "1.1")(qp);

	spy.queue_pairs -= !error;
	return error;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr,
			 int attr_mask)
{
	struct ibv_qp_attr real = *attr;

	if (spy.pkey_count && attr_mask & IBV_QP_PKEY_INDEX) {
		spy.pkey_index = attr->pkey_index;
		real.pkey_index = 0;
	}
	return REAL(ibv_modify_qp, "1.1")(qp, &real, attr_mask);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr,
				       size_t length, uint64_t iova,
				       unsigned int access)
{
	spy.registrations++;
	spy.access = access;
	if (spy.on_demand)
		access &= ~IBV_ACCESS_ON_DEMAND;
	return REAL(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
				 int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

/* Soft-RoCE takes no dmabuf, so this registers the host memory at `iova`. */
EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
					size_t length, uint64_t iova, int fd,
					int access)
{
	spy.dmabuf.fd = fd;
	spy.dmabuf.offset = offset;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return ibv_reg_mr_iova2(pd, (void *)(uintptr_t)iova, length, iova,
				access);
}
