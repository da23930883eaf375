/* fi_domain(3). */
#include "fabric/domain.h"

#include <inttypes.h>

#include "base/log.h"
#include "fabric/dispatch.h"
#include "fabric/extension.h"
#include "fabric/info.h"
#include "fabric/trigger.h"

int weft_check_unused(const atomic_uint *users, const char *object,
		      const char *by)
{
	if (!atomic_load(users))
		return 0;
	weft_warn("cannot close the %s: %s", object, by);
	return -FI_EBUSY;
}

int weft_check_flags(uint64_t flags, uint64_t known, const char *call)
{
	if (!(flags & ~known))
		return 0;
	weft_warn("%s does not take flags 0x%" PRIx64, call, flags & ~known);
	return -FI_EBADFLAGS;
}

static int domain_close(struct fid *fid)
{
	struct weft_domain *domain =
		weft_container(fid, struct weft_domain, fid);
	int ret;

	if (weft_domain_is_inherited(domain)) {
		domain->fabric->users--;
		return 0;
	}
	ret = weft_check_unused(&domain->users, "domain",
				"objects opened on it are still open");
	if (ret)
		return ret;
	weft_domain_destroy(domain);
	weft_info_release(&domain->selection);
	weft_eq_drop(domain->eq);
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct weft_domain *domain =
		weft_container(fid, struct weft_domain, fid);
	int ret = weft_check_flags(flags, FI_REG_MR, "fi_domain_bind");

	if (ret)
		return ret;
	if (domain->eq || !(domain->eq = weft_eq_hold(other)))
		return -FI_EINVAL;
	domain->reports_registrations = flags;
	return 0;
}

static int domain_control(struct fid *fid, int command, void *argument)
{
	struct fi_mr_map_raw *map = argument;

	if (command == FI_QUEUE_WORK || command == FI_CANCEL_WORK ||
	    command == FI_FLUSH_WORK)
		return weft_work_control(
			weft_container(fid, struct weft_domain, fid), command,
			argument);
	if (command == FI_UNMAP_KEY)
		return 0;
	if (command != FI_MAP_RAW_MR)
		return -FI_ENOSYS;
	if (map->key_size != sizeof(*map->key))
		return -FI_EINVAL;
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static int no_poll_set(struct fid_domain *domain, struct fi_poll_attr *attr,
		       struct fid_poll **set)
{
	return -FI_ENOSYS;
}

static int domain_endpoint2(struct fid_domain *domain, struct fi_info *info,
			    struct fid_ep **ep, uint64_t flags, void *context)
{
	int ret = weft_check_flags(flags, 0, "fi_endpoint2");

	return ret ? ret : weft_ep_open(domain, info, ep, context);
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.bind = domain_bind,
	.control = domain_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = weft_av_open,
	.cq_open = weft_cq_open,
	.endpoint = weft_ep_open,
	.scalable_ep = weft_scalable_open,
	.cntr_open = weft_cntr_open,
	.poll_open = no_poll_set,
	.stx_ctx = weft_stx_open,
	.srx_ctx = weft_srx_open,
	.query_atomic = weft_atomic_query,
	.query_collective = weft_collective_query,
	.endpoint2 = domain_endpoint2,
};

static void take_attributes(struct weft_domain *domain,
			    const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	bool basic = attr->mr_mode == FI_MR_BASIC;

	domain->format = info->addr_format;
	domain->virtual_addresses = basic || attr->mr_mode & FI_MR_VIRT_ADDR;
	domain->described = info->caps & FI_HMEM && attr->mr_mode & FI_MR_HMEM;
	domain->prov_key = basic || attr->mr_mode & FI_MR_PROV_KEY;
	if (attr->auth_key) {
		domain->auth_key_size = attr->auth_key_size;
		memcpy(domain->auth_key, attr->auth_key, attr->auth_key_size);
	}
	domain->connected = info->ep_attr && info->ep_attr->type == FI_EP_MSG;
	domain->thread_domain = attr->threading == FI_THREAD_DOMAIN;
	domain->thread_completion = domain->thread_domain ||
				    attr->threading == FI_THREAD_COMPLETION;
	domain->triggered = info->caps & FI_TRIGGER;
	domain->manual = attr->data_progress > FI_PROGRESS_AUTO;
}

int weft_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		     struct fid_domain **result, void *context)
{
	struct weft_domain *domain;
	int ret;

	if (!info || !info->domain_attr || !result ||
	    !weft_hint_limit("domain_attr->auth_key_size",
			     info->domain_attr->auth_key_size,
			     WEFT_AUTH_KEY_MAX))
		return -FI_EINVAL;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	ret = weft_info_configure(info, &domain->settings, &domain->selection);
	if (ret) {
		free(domain);
		return ret;
	}
	if (domain->selection.rdma)
		weft_inform("the domain's RDMA ports are %s",
			    domain->selection.rdma_ports);
	take_attributes(domain, info);
	domain->fid = (struct fid_domain){
		.fid = {.fclass = FI_CLASS_DOMAIN,
			.context = context,
			.ops = &fid_ops},
		.ops = &domain_ops,
		.mr = &weft_mr_ops,
	};
	domain->fabric = weft_container(fabric, struct weft_fabric, fid);
	domain->fabric->users++;
	weft_domain_init(domain, &weft_host, info->caps & FI_HMEM);
	*result = &domain->fid;
	return 0;
}
