/* fi_mr(3). */
#include <fcntl.h>
#include <inttypes.h>

#include "base/fork.h"
#include "base/log.h"
#include "ep/cuda_api.h"
#include "fabric/ep.h"
#include "rma/mr_close.h"
#include "rma/mr_move.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* FI_MR_DMABUF and struct fi_mr_dmabuf, from API 1.20.  With that flag, the
 * latter takes the place of mr_iov. */
#define MR_DMABUF (UINT64_C(1) << 40)

struct dmabuf {
	int fd;
	uint64_t offset;
	size_t length;
	void *base;
};

static struct weft_mr *mr_of(struct fid *fid)
{
	return weft_container(fid, struct weft_mr, fid);
}

static void unbind(struct weft_counter *counter)
{
	if (counter)
		weft_container(counter, struct weft_cntr, counter)
			->list.users--;
}

static void mr_free(struct weft_mr *mr)
{
	weft_remap_unwatch(&mr->watch);
	weft_mr_move_out(mr);
	weft_fd_close(mr->dmabuf);
	weft_buffer_finish(&mr->memory);
	free(mr);
}

static int mr_close(struct fid *fid)
{
	struct weft_mr *mr = mr_of(fid);
	struct weft_domain *domain = mr->domain;
	int ret = 0;

	if (weft_domain_is_inherited(domain))
		return 0;
	if (weft_mr_table_remove(&domain->mrs, mr))
		ret = weft_mr_quiesce(domain, mr);
	if (ret)
		return ret;
	unbind(mr->write_counter);
	unbind(mr->read_counter);
	weft_registrar_remove(mr);
	mr_free(mr);
	domain->users--;
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct weft_mr *mr = mr_of(fid);
	struct weft_cntr *cntr = other ? weft_cntr_of(other, mr->domain) : NULL;
	int ret = weft_check_flags(flags, REMOTE_ACCESS, "fi_mr_bind");

	/* A region serves every endpoint of its domain. */
	if (ret || weft_handle_check(other))
		return ret;
	if (!cntr || !flags || (flags & FI_REMOTE_WRITE && mr->write_counter) ||
	    (flags & FI_REMOTE_READ && mr->read_counter))
		return -FI_EINVAL;
	cntr->polls_domain = true;
	cntr->list.users += (unsigned int)__builtin_popcountll(flags);
	if (flags & FI_REMOTE_WRITE)
		mr->write_counter = &cntr->counter;
	if (flags & FI_REMOTE_READ)
		mr->read_counter = &cntr->counter;
	weft_mr_withdraw(mr);
	return 0;
}

static int get_raw(const struct weft_mr *mr, struct fi_mr_raw_attr *attr)
{
	size_t room = *attr->key_size;

	*attr->key_size = sizeof(mr->fid.key);
	if (room < sizeof(mr->fid.key))
		return -FI_ETOOSMALL;
	*attr->base_addr = mr->bounds.start;
	memcpy(attr->raw_key, &mr->fid.key, sizeof(mr->fid.key));
	return 0;
}

static void refresh(struct weft_mr *mr)
{
	mr->fileless = false;
	weft_registrar_unpin(mr);
	weft_mr_revoke(mr->domain, mr);
	weft_registrar_pin(mr);
}

static int mr_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_GET_RAW_MR)
		return get_raw(mr_of(fid), argument);
	if (command == FI_REFRESH)
		refresh(mr_of(fid));
	return command == FI_REFRESH || command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = mr_close,
	.bind = mr_bind,
	.control = mr_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

/* Staging needs the pointer, so a dmabuf must come with one that works. */
static int take_dmabuf(struct weft_mr *mr, const struct dmabuf *dmabuf,
		       enum fi_hmem_iface iface)
{
	int ret;

	if (!dmabuf->base || (mr->domain->kinds.hmem && iface == FI_HMEM_CUDA &&
			      !weft_buffer_is_cuda(&mr->memory))) {
		weft_warn("cannot register a dmabuf: base_addr must be where "
			  "it is mapped");
		return -FI_EINVAL;
	}
	mr->dmabuf_offset = dmabuf->offset;
	mr->dmabuf = weft_fd_adopt(fcntl(dmabuf->fd, F_DUPFD_CLOEXEC, 0));
	ret = mr->dmabuf < 0 ? -errno : 0;
	if (ret)
		weft_warn("cannot register a dmabuf: descriptor %d: %s",
			  dmabuf->fd, strerror(-ret));
	return ret;
}

static int take_memory(struct weft_mr *mr, const struct fi_mr_attr *attr)
{
	struct weft_kinds *kinds = &mr->domain->kinds;
	int ret = 0;

	weft_kinds_close(kinds);
	weft_buffer_set(&mr->memory, attr->mr_iov->iov_base,
			attr->mr_iov->iov_len);
	if (attr->iov_count > 1)
		ret = weft_buffer_set_iov(&mr->memory, attr->mr_iov,
					  attr->iov_count);
	if (ret || !weft_mr_is_scattered(mr))
		return ret ? ret : weft_region_classify(&mr->memory, kinds);
	if (!kinds->cuda_forbidden || attr->iface == FI_HMEM_SYSTEM)
		return weft_buffer_classify(&mr->memory, kinds);
	weft_warn("cannot register: several pieces of device memory need "
		  "CUDA's calls, and FI_OPT_CUDA_API_PERMITTED is false");
	return -FI_EOPNOTSUPP;
}

static int create(struct weft_domain *domain, const struct fi_mr_attr *attr,
		  const struct dmabuf *dmabuf, uint64_t start,
		  struct fid_mr **result)
{
	struct weft_mr *mr = calloc(1, sizeof(*mr));
	int ret;

	if (!mr)
		return -FI_ENOMEM;
	mr->domain = domain;
	mr->key = attr->requested_key;
	mr->access = attr->access;
	mr->dmabuf = -1;
	ret = take_memory(mr, attr);
	mr->bounds = (struct weft_bounds){start, mr->memory.length,
					  attr->access & REMOTE_ACCESS};
	if (!ret && dmabuf)
		ret = take_dmabuf(mr, dmabuf, attr->iface);
	if (ret) {
		mr_free(mr);
		return ret;
	}
	weft_mr_move_in(mr);
	weft_registrar_add(mr);
	ret = weft_cuda_api_admit(mr);
	if (!ret)
		weft_registrar_pin(mr);
	/* Peers may use it from the moment that it is in the table.  The key of
	 * memory for local use means nothing, and may be any. */
	if (!ret && mr->bounds.rights)
		ret = weft_mr_table_add(&domain->mrs, mr);
	if (ret) {
		weft_registrar_remove(mr);
		mr_free(mr);
		return ret;
	}
	mr->fid = (struct fid_mr){.fid = {.fclass = FI_CLASS_MR,
					  .context = attr->context,
					  .ops = &fid_ops},
				  .mem_desc = mr->memory.desc,
				  .key = mr->key};
	domain->users++;
	*result = &mr->fid;
	return 0;
}

int weft_mr_create(struct weft_domain *domain, const struct fi_mr_attr *attr,
		   uint64_t start, struct fid_mr **result)
{
	return create(domain, attr, NULL, start, result);
}

static int check(const struct weft_domain *domain,
		 const struct fi_mr_attr *attr, uint64_t flags)
{
	const char *fault = NULL;
	int ret = weft_check_flags(flags,
				   FI_RMA_EVENT | FI_RMA_PMEM | FI_HMEM |
					   FI_HMEM_DEVICE_ONLY |
					   FI_HMEM_HOST_ALLOC | WEFT_CALL_BITS,
				   "fi_mr_reg");

	if (ret)
		return ret;
	if (!attr->iov_count || attr->iov_count > WEFT_IOV_LIMIT ||
	    !attr->mr_iov)
		fault = "a region has from one to mr_iov_limit pieces";
	else if (attr->offset && domain->virtual_addresses)
		/* Other providers shift addresses by it in this mode alone. */
		fault = "the offset is reserved and must be 0";
	for (size_t i = 0; !fault && i < attr->iov_count; i++)
		if (attr->mr_iov[i].iov_len >
		    UINTPTR_MAX - (uintptr_t)attr->mr_iov[i].iov_base)
			fault = "the region runs past the end of the address "
				"space";
	if (!fault)
		return 0;
	weft_warn("cannot register: %s", fault);
	return -FI_EINVAL;
}

static int enrol(struct fid *fid, struct fi_mr_attr attr,
		 const struct dmabuf *dmabuf, uint64_t flags,
		 struct fid_mr **result)
{
	struct weft_domain *domain =
		weft_container(fid, struct weft_domain, fid);
	int ret = result ? check(domain, &attr, flags) : -FI_EINVAL;

	if (ret)
		return ret;
	if (domain->prov_key)
		attr.requested_key = weft_mr_table_choose_key(&domain->mrs);
	if (attr.requested_key == FI_KEY_NOTAVAIL &&
	    attr.access & REMOTE_ACCESS)
		return -FI_EKEYREJECTED;
	ret = create(domain, &attr, dmabuf,
		     domain->virtual_addresses
			     ? (uintptr_t)attr.mr_iov->iov_base
			     : 0,
		     result);
	if (ret == -FI_ENOKEY)
		weft_warn("cannot register: key 0x%" PRIx64 " is in use",
			  attr.requested_key);
	if (ret || !domain->reports_registrations)
		return ret;
	ret = weft_eq_post(domain->eq, FI_MR_COMPLETE,
			   &(struct fi_eq_entry){.fid = &(*result)->fid,
						 .context = attr.context});
	if (ret)
		mr_close(&(*result)->fid);
	return ret;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count,
		   uint64_t access, uint64_t offset, uint64_t key,
		   uint64_t flags, struct fid_mr **mr, void *context)
{
	return enrol(fid,
		     (struct fi_mr_attr){.mr_iov = iov,
					 .iov_count = count,
					 .access = access,
					 .offset = offset,
					 .requested_key = key,
					 .context = context},
		     NULL, flags, mr);
}

static int mr_reg(struct fid *fid, const void *base, size_t length,
		  uint64_t access, uint64_t offset, uint64_t key,
		  uint64_t flags, struct fid_mr **mr, void *context)
{
	return mr_regv(fid, &(struct iovec){(void *)base, length}, 1, access,
		       offset, key, flags, mr, context);
}

static int enrol_dmabuf(struct weft_domain *domain,
			const struct fi_mr_attr *attr, uint64_t flags,
			struct fid_mr **mr)
{
	const struct dmabuf *dmabuf = (const void *)attr->mr_iov;
	const struct iovec iov = {
		(void *)((uintptr_t)dmabuf->base + dmabuf->offset),
		dmabuf->length};

	if (attr->iov_count != 1) {
		weft_warn("cannot register: a dmabuf is one piece of memory");
		return -FI_EINVAL;
	}
	return enrol(&domain->fid.fid,
		     (struct fi_mr_attr){.mr_iov = &iov,
					 .iov_count = attr->iov_count,
					 .access = attr->access,
					 .offset = attr->offset,
					 .requested_key = attr->requested_key,
					 .context = attr->context,
					 .iface = domain->kinds.hmem
							  ? attr->iface
							  : FI_HMEM_SYSTEM},
		     dmabuf, flags, mr);
}

/* The structure has grown with the API, so only what the caller has is read. */
static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr,
		      uint64_t flags, struct fid_mr **mr)
{
	struct weft_domain *domain =
		weft_container(fid, struct weft_domain, fid);
	int ret = attr ? 0 : -FI_EINVAL;

	if (!ret && domain->kinds.hmem)
		ret = weft_kinds_check(&domain->kinds, attr->iface);
	if (ret)
		return ret;
	if (FI_VERSION_GE(domain->fabric->fid.api_version, FI_VERSION(1, 5)) &&
	    attr->auth_key_size &&
	    (attr->auth_key_size != domain->auth_key_size || !attr->auth_key ||
	     memcmp(attr->auth_key, domain->auth_key, attr->auth_key_size) !=
		     0)) {
		weft_warn("a region's auth_key must be its domain's");
		return -FI_EINVAL;
	}
	if (flags & MR_DMABUF && attr->mr_iov)
		return enrol_dmabuf(domain, attr, flags & ~MR_DMABUF, mr);
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access,
		       attr->offset, attr->requested_key, flags & ~MR_DMABUF,
		       mr, attr->context);
}

struct fi_ops_mr weft_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
