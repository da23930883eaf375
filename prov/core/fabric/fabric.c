/* fi_fabric(3). */
#include <pthread.h>

#include "base/log.h"
#include "fabric/absent.h"
#include "fabric/info.h"

struct open_fabric {
	struct weft_fabric fabric;
	TAILQ_ENTRY(open_fabric) link;
};

static TAILQ_HEAD(, open_fabric) fabrics = TAILQ_HEAD_INITIALIZER(fabrics);
static pthread_mutex_t fabrics_mutex = PTHREAD_MUTEX_INITIALIZER;

struct fid_fabric *weft_fabric_find(const struct fid_fabric *wanted)
{
	struct open_fabric *open;

	pthread_mutex_lock(&fabrics_mutex);
	TAILQ_FOREACH(open, &fabrics, link)
		if (!wanted || wanted == &open->fabric.fid)
			break;
	pthread_mutex_unlock(&fabrics_mutex);
	return open ? &open->fabric.fid : NULL;
}

static int fabric_close(struct fid *fid)
{
	struct open_fabric *open =
		weft_container(fid, struct open_fabric, fabric.fid.fid);
	unsigned int users = atomic_load(&open->fabric.users);

	if (users) {
		weft_warn("cannot close the fabric: %u of its domains, event "
			  "queues and passive endpoints are open",
			  users);
		return -FI_EBUSY;
	}
	pthread_mutex_lock(&fabrics_mutex);
	TAILQ_REMOVE(&fabrics, open, link);
	pthread_mutex_unlock(&fabrics_mutex);
	free(open);
	return 0;
}

static int fabric_domain2(struct fid_fabric *fabric, struct fi_info *info,
			  struct fid_domain **domain, uint64_t flags,
			  void *context)
{
	if (flags) {
		weft_warn("fi_domain2 takes no flags: peer domains are not "
			  "offered");
		return -FI_EBADFLAGS;
	}
	return weft_domain_open(fabric, info, domain, context);
}

static int fabric_wait_open(struct fid_fabric *fabric,
			    struct fi_wait_attr *attr, struct fid_wait **set)
{
	return -FI_ENOSYS;
}

static int trywait_one(struct fid *fid)
{
	switch (fid ? fid->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_CQ:
		return weft_cq_trywait(fid);
	case FI_CLASS_CNTR:
		return weft_cntr_trywait(fid);
	case FI_CLASS_EQ:
		return weft_eq_trywait(fid);
	default:
		weft_warn("fi_trywait takes completion queues, counters and "
			  "event queues");
		return -FI_EINVAL;
	}
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids,
			  int count)
{
	int ret = count < 0 || (count && !fids) ? -FI_EINVAL : 0;

	for (int i = 0; i < count && !ret; i++)
		ret = trywait_one(fids[i]);
	return ret;
}

static struct fi_ops fabric_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = fabric_close,
	.bind = weft_absent_bind,
	.control = weft_absent_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = weft_domain_open,
	.passive_ep = weft_pep_open,
	.eq_open = weft_eq_open,
	.wait_open = fabric_wait_open,
	.trywait = fabric_trywait,
	.domain2 = fabric_domain2,
};

int weft_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
		     void *context)
{
	struct open_fabric *open;

	if (!fabric)
		return -FI_EINVAL;
	if (!weft_hint_name("fabric_attr->name", attr->name))
		return -FI_ENODATA;
	open = calloc(1, sizeof(*open));
	if (!open)
		return -FI_ENOMEM;
	open->fabric.fid = (struct fid_fabric){
		.fid = {.fclass = FI_CLASS_FABRIC,
			.context = context,
			.ops = &fabric_fid_ops},
		.ops = &fabric_ops,
		.api_version = attr->api_version,
	};
	pthread_mutex_lock(&fabrics_mutex);
	TAILQ_INSERT_TAIL(&fabrics, open, link);
	pthread_mutex_unlock(&fabrics_mutex);
	*fabric = &open->fabric.fid;
	return 0;
}
