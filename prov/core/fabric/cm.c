/* fi_cm(3) for active endpoints: their names, and their one connection. */
#include "base/log.h"
#include "cm/network.h"
#include "ep/addr.h"
#include "ep/connected.h"
#include "ep/registration.h"
#include "ep/scalable.h"
#include "fabric/ep.h"

int weft_take_name(uint32_t format, const void *address, size_t size,
		   struct weft_name *name)
{
	if (address && weft_name_import_any(format, address, size, name) &&
	    name->by_service)
		return 0;
	weft_warn("fi_setname takes a socket address, or one that "
		  "fi_getinfo made from a node and service");
	return -FI_EINVAL;
}

int weft_give_name(uint32_t format, const struct weft_name *name, void *address,
		   size_t *size)
{
	union weft_address exported;
	size_t length = weft_name_export(format, name, &exported), room;

	if (!size)
		return -FI_EINVAL;
	room = address ? *size : 0;
	*size = length;
	if (room)
		memcpy(address, &exported, weft_min(room, length));
	return room < length ? -FI_ETOOSMALL : 0;
}

static int cm_setname(struct fid *fid, void *address, size_t size)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_name name;
	int ret = weft_take_name(ep->domain->format, address, size, &name);

	if (ret || ep->rx.is_shared)
		return ret ? ret : -FI_EOPNOTSUPP;
	weft_lock_seize(&ep->lock);
	if (ep->connected ? ep->connected->state != WEFT_CONNECTED_IDLE
			  : ep->enabled || (ep->scalable &&
					    !weft_scalable_rename(ep->scalable,
								  &name))) {
		ret = -FI_EOPBADSTATE;
	} else {
		if (!ep->connected)
			weft_listener_stop(&ep->listener);
		ep->src_addr = name;
		ret = weft_ep_listen(ep);
	}
	weft_lock_release(&ep->lock);
	return ret;
}

static int cm_getname(struct fid *fid, void *address, size_t *size)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_name name;
	int ret;

	if (!size || ep->rx.is_shared)
		return size ? -FI_EOPNOTSUPP : -FI_EINVAL;
	weft_lock_seize(&ep->lock);
	ret = weft_ep_listen(ep);
	name = ep->connected ? weft_connected_name(ep)
			     : weft_name_of_member(&ep->listener.name, 0);
	weft_lock_release(&ep->lock);
	return ret ? ret
		   : weft_give_name(
			     weft_format_of_name(ep->domain->format, &name),
			     &name, address, size);
}

/* The endpoint, if it is a connected one. */
static struct weft_ep *connected_of(struct fid_ep *fid, const char *call)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;

	if (!ep->connected)
		weft_warn("%s needs an endpoint of type FI_EP_MSG", call);
	return ep->connected ? ep : NULL;
}

static int cm_getpeer(struct fid_ep *fid, void *address, size_t *size)
{
	struct weft_ep *ep = connected_of(fid, "fi_getpeer");
	struct weft_name name;

	if (!ep)
		return -FI_ENOSYS;
	weft_lock_seize(&ep->lock);
	name = ep->connected->shown_peer;
	weft_lock_release(&ep->lock);
	return name.version ? weft_give_name(ep->domain->format, &name, address,
					     size)
			    : -FI_ENOTCONN;
}

/* Enables it, and returns with its lock if it has never been connected. */
static int begin(struct weft_ep *ep, const struct weft_name *peer)
{
	int ret = weft_ep_start(&ep->handle, FI_TRANSMIT | FI_RECV);

	if (ret)
		return ret;
	/* Transports are loaded here, on the application's thread. */
	if (weft_network_is_remote(peer, &(struct in6_addr){0}))
		weft_registrar_go_remote(ep->domain);
	weft_lock_seize(&ep->lock);
	if (ep->connected->state == WEFT_CONNECTED_IDLE)
		return 0;
	weft_lock_release(&ep->lock);
	weft_warn("an endpoint connects or accepts only once");
	return -FI_EISCONN;
}

static int cm_connect(struct fid_ep *fid, const void *address,
		      const void *bytes, size_t size)
{
	struct weft_ep *ep = connected_of(fid, "fi_connect");
	struct weft_cm_data data = weft_cm_data_of(bytes, size);
	struct weft_name name;
	int ret;

	if (!ep)
		return -FI_ENOSYS;
	if (!address) {
		name = ep->connected->dest_addr;
	} else if (!weft_name_import_any(ep->domain->format, address, SIZE_MAX,
					 &name)) {
		name.version = 0;
	}
	if (!weft_name_is_valid(&name)) {
		weft_warn("fi_connect needs the name of a passive endpoint, in "
			  "the domain's address format");
		return -FI_EINVAL;
	}
	ret = begin(ep, &name);
	if (ret)
		return ret;
	weft_connected_connect(ep, &name, &data);
	weft_lock_release(&ep->lock);
	return 0;
}

static int cm_accept(struct fid_ep *fid, const void *bytes, size_t size)
{
	struct weft_ep *ep = connected_of(fid, "fi_accept");
	struct weft_cm_data data = weft_cm_data_of(bytes, size);
	struct weft_conn_request request;
	int ret = ep ? begin(ep, &ep->connected->dest_addr) : -FI_ENOSYS;

	if (ret)
		return ret;
	if (weft_pep_take_request(ep, &request)) {
		weft_connected_accept(ep, &request, &data);
	} else {
		weft_warn(
			"fi_accept needs an endpoint that was opened with the "
			"fi_info of an FI_CONNREQ that has not been answered");
		ret = -FI_EINVAL;
	}
	weft_lock_release(&ep->lock);
	return ret;
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct weft_ep *ep = connected_of(fid, "fi_shutdown");
	int ret = ep ? weft_check_flags(flags, 0, "fi_shutdown") : -FI_ENOSYS;

	return ret ? ret : weft_connected_shutdown(ep);
}

static int no_listen(struct fid_pep *pep)
{
	return -FI_ENOSYS;
}

static int no_reject(struct fid_pep *pep, struct fid *handle, const void *data,
		     size_t size)
{
	return -FI_ENOSYS;
}

struct fi_ops_cm weft_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = no_listen,
	.accept = cm_accept,
	.reject = no_reject,
	.shutdown = cm_shutdown,
	.join = weft_join,
};
