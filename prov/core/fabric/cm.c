/* fi_cm(3): an endpoint has a name, and no connections that one can see. */
#include "base/log.h"
#include "fabric/ep.h"

static int cm_setname(struct fid *fid, void *address, size_t size)
{
	struct weft_ep *ep = weft_container(fid, struct weft_ep, fid);
	struct weft_name name;
	int ret = 0;

	if (!address ||
	    !weft_name_import(ep->domain->format, address, size, &name) ||
	    !name.by_service) {
		weft_warn("fi_setname takes a socket address, or one that "
			  "fi_getinfo made from a node and service");
		return -FI_EINVAL;
	}
	weft_lock_seize(&ep->lock);
	if (ep->enabled) {
		ret = -FI_EOPBADSTATE;
	} else {
		weft_listener_stop(&ep->listener);
		ep->src_addr = name;
		ret = weft_ep_listen(ep);
	}
	weft_lock_release(&ep->lock);
	return ret;
}

static int cm_getname(struct fid *fid, void *address, size_t *size)
{
	struct weft_ep *ep = weft_container(fid, struct weft_ep, fid);
	union weft_address exported;
	size_t length, room;
	int ret;

	if (!size)
		return -FI_EINVAL;
	weft_lock_seize(&ep->lock);
	ret = weft_ep_listen(ep);
	length = weft_name_export(ep->domain->format, &ep->listener.name,
				  &exported);
	weft_lock_release(&ep->lock);
	if (ret)
		return ret;
	room = address ? *size : 0;
	*size = length;
	if (room)
		memcpy(address, &exported, weft_min(room, length));
	return room < length ? -FI_ETOOSMALL : 0;
}

static int no_getpeer(struct fid_ep *ep, void *address, size_t *size)
{
	return -FI_ENOSYS;
}

static int no_connect(struct fid_ep *ep, const void *address, const void *data,
		      size_t size)
{
	return -FI_ENOSYS;
}

static int no_listen(struct fid_pep *pep)
{
	return -FI_ENOSYS;
}

static int no_accept(struct fid_ep *ep, const void *data, size_t size)
{
	return -FI_ENOSYS;
}

static int no_reject(struct fid_pep *pep, struct fid *handle, const void *data,
		     size_t size)
{
	return -FI_ENOSYS;
}

static int no_shutdown(struct fid_ep *ep, uint64_t flags)
{
	return -FI_ENOSYS;
}

static int no_join(struct fid_ep *ep, const void *address, uint64_t flags,
		   struct fid_mc **group, void *context)
{
	return -FI_ENOSYS;
}

struct fi_ops_cm weft_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = no_getpeer,
	.connect = no_connect,
	.listen = no_listen,
	.accept = no_accept,
	.reject = no_reject,
	.shutdown = no_shutdown,
	.join = no_join,
};
