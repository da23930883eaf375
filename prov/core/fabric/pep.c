/* fi_cm(3): passive endpoints, and the requests that they have announced. */
#include "base/fork.h"
#include "base/log.h"
#include "cm/acceptor.h"
#include "ep/connected.h"
#include "fabric/ep.h"
#include "fabric/info.h"

/* Something that an fi_info's `handle` may be.  Applications keep stale ones,
 * so none is followed before it has been found in `handles`. */
struct known {
	struct weft_keyed keyed;
	struct weft_name name; /* the passive endpoint's */
};

struct request {
	struct fid fid;
	struct known known;
	struct pep *pep;		  /* NULL once that has closed */
	struct weft_conn_request request; /* its socket is in no epoll set */
	const struct weft_ep *claimant;	  /* opened to accept it, or NULL */
	LIST_ENTRY(request) link;
};

struct pep {
	struct fid_pep fid;
	struct known known;
	struct weft_fabric *fabric;
	struct fi_info *info;
	struct weft_eq *eq;
	struct weft_settings settings;
	bool remote; /* a listed transport may reach other hosts */
	unsigned int generation;
	struct weft_name src_addr; /* under the acceptor's mutex */
	struct weft_acceptor acceptor;
	struct weft_service service;

	LIST_HEAD(, request) requests;
	size_t request_count, backlog;
};

/* Guards `handles`, and each passive endpoint's requests.  It comes after an
 * acceptor's mutex. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_multimap handles;

static struct pep *pep_of(struct fid *fid)
{
	return weft_container(fid, struct pep, fid.fid);
}

static struct known *find(const struct fid *handle)
{
	struct weft_keyed *keyed =
		handle ? weft_multimap_first(&handles, (uintptr_t)handle)
		       : NULL;

	return keyed ? weft_container(keyed, struct known, keyed) : NULL;
}

static struct request *find_request(const struct fid *handle)
{
	struct known *known = find(handle);

	return known && handle->fclass == FI_CLASS_CONNREQ
		       ? weft_container(known, struct request, known)
		       : NULL;
}

static void disown(struct request *request)
{
	if (request->pep) {
		LIST_REMOVE(request, link);
		request->pep->request_count--;
	}
	request->pep = NULL;
}

static struct weft_conn_request take(struct request *request)
{
	struct weft_conn_request taken = request->request;

	disown(request);
	weft_multimap_remove(&handles, &request->known.keyed);
	free(request);
	return taken;
}

void weft_pep_inherit(struct weft_ep *ep, const struct fid *handle)
{
	struct request *request;
	struct known *known;

	pthread_mutex_lock(&mutex);
	known = find(handle);
	request = find_request(handle);
	if (known && known->name.version)
		ep->src_addr = known->name;
	if (request && !request->claimant) {
		request->claimant = ep;
		ep->connected->request = handle;
	}
	pthread_mutex_unlock(&mutex);
}

bool weft_pep_take_request(struct weft_ep *ep, struct weft_conn_request *taken)
{
	struct request *request;
	bool found;

	pthread_mutex_lock(&mutex);
	request = find_request(ep->connected->request);
	found = request && request->claimant == ep;
	if (found)
		*taken = take(request);
	pthread_mutex_unlock(&mutex);
	return found;
}

void weft_pep_unclaim(struct weft_ep *ep)
{
	struct weft_conn_request taken = {0};
	struct request *request;

	pthread_mutex_lock(&mutex);
	request = find_request(ep->connected->request);
	if (request && request->claimant == ep) {
		request->claimant = NULL;
		if (!request->pep)
			taken = take(request);
	}
	pthread_mutex_unlock(&mutex);
	if (taken.sock)
		weft_conn_request_refuse(&taken, NULL, 0);
}

static int set_address(uint32_t format, const struct weft_name *name,
		       void **address, size_t *size)
{
	free(*address);
	*address = NULL;
	return weft_info_export(format, name, address, size);
}

/* The mutex is held, so the request cannot be taken before it is listed. */
static int announce(struct pep *pep, struct request *request)
{
	struct weft_name source = weft_connect_source(&request->request);
	struct fi_info *info = fi_dupinfo(pep->info);
	struct weft_connect connect;
	int ret = info ? set_address(info->addr_format, &request->known.name,
				     &info->src_addr, &info->src_addrlen)
		       : -FI_ENOMEM;

	memcpy(&connect, request->request.sock->body, sizeof(connect));
	if (!ret) {
		info->handle = &request->fid;
		ret = set_address(info->addr_format, &source, &info->dest_addr,
				  &info->dest_addrlen);
	}
	if (!ret)
		ret = weft_eq_post_cm(
			pep->eq, FI_CONNREQ, &pep->fid.fid, info,
			connect.data.bytes,
			weft_min(connect.data.size, WEFT_CM_DATA_MAX));
	if (ret)
		fi_freeinfo(info);
	return ret;
}

/* Returns why it is refused, or NULL. */
static const char *list_request(struct pep *pep,
				const struct weft_conn_request *given)
{
	struct request *request;

	if (pep->request_count >= pep->backlog)
		return "its backlog is full";
	request = calloc(1, sizeof(*request));
	if (!request)
		return "it is out of memory";
	request->fid.fclass = FI_CLASS_CONNREQ;
	request->pep = pep;
	request->known.name = pep->known.name;
	request->request = *given;
	weft_cm_sock_move(given->sock, -1, WEFT_SOCK_WELCOMED);
	weft_cm_sock_send(given->sock, WEFT_CM_PENDING, NULL, 0, NULL, 0);
	if (announce(pep, request)) {
		free(request);
		return "it is out of memory";
	}
	weft_multimap_add(&handles, &request->known.keyed,
			  (uintptr_t)&request->fid);
	LIST_INSERT_HEAD(&pep->requests, request, link);
	pep->request_count++;
	return NULL;
}

static void on_request(struct weft_listener *listener,
		       struct weft_conn_request *request)
{
	const char *fault;

	pthread_mutex_lock(&mutex);
	fault = list_request(
		weft_container(listener, struct pep, acceptor.listener),
		request);
	pthread_mutex_unlock(&mutex);
	if (fault)
		weft_conn_request_reject(request, fault);
}

/* Takes an address, unless it has one.  The acceptor's mutex is held. */
static int take_address(struct pep *pep)
{
	struct weft_listener *listener = &pep->acceptor.listener;
	char why[WEFT_REASON_SIZE];
	int ret;

	if (listener->listening)
		return 0;
	ret = pep->src_addr.by_service
		      ? weft_listener_listen_at(listener, &pep->src_addr, why)
		      : weft_listener_listen(listener, true, pep->remote,
					     &(struct weft_location){0}, why);
	if (ret == -FI_EINVAL)
		weft_complain(why);
	else if (ret)
		weft_warn("%s", why);
	pthread_mutex_lock(&mutex);
	pep->known.name = ret ? pep->src_addr : listener->name;
	pthread_mutex_unlock(&mutex);
	return ret;
}

static int pep_setname(struct fid *fid, void *address, size_t size)
{
	struct pep *pep = pep_of(fid);
	struct weft_name name;
	int ret = weft_take_name(pep->info->addr_format, address, size, &name);

	if (ret || pep->acceptor.client.service)
		return ret ? ret : -FI_EOPBADSTATE;
	pthread_mutex_lock(&pep->acceptor.mutex);
	weft_listener_stop(&pep->acceptor.listener);
	pep->src_addr = name;
	ret = take_address(pep);
	pthread_mutex_unlock(&pep->acceptor.mutex);
	return ret;
}

static int need_address(struct pep *pep, struct weft_name *name)
{
	int ret;

	pthread_mutex_lock(&pep->acceptor.mutex);
	ret = take_address(pep);
	*name = pep->acceptor.listener.name;
	pthread_mutex_unlock(&pep->acceptor.mutex);
	return ret;
}

static int pep_getname(struct fid *fid, void *address, size_t *size)
{
	struct pep *pep = pep_of(fid);
	struct weft_name name;
	int ret = need_address(pep, &name);

	return ret ? ret
		   : weft_give_name(pep->info->addr_format, &name, address,
				    size);
}

static int pep_listen(struct fid_pep *fid)
{
	struct pep *pep = pep_of(&fid->fid);
	char why[WEFT_REASON_SIZE];
	struct weft_name name;
	int ret;

	if (!pep->eq) {
		weft_warn("cannot listen: no event queue is bound");
		return -FI_ENOEQ;
	}
	ret = need_address(pep, &name);
	if (ret || pep->acceptor.client.service)
		return ret;
	ret = weft_acceptor_start(&pep->acceptor, &pep->service, why);
	if (ret)
		weft_warn("%s", why);
	return ret;
}

static int pep_reject(struct fid_pep *fid, struct fid *handle, const void *data,
		      size_t size)
{
	struct weft_conn_request taken = {0};
	struct request *request;

	pthread_mutex_lock(&mutex);
	request = find_request(handle);
	if (request && request->pep == pep_of(&fid->fid))
		taken = take(request);
	pthread_mutex_unlock(&mutex);
	if (!taken.sock) {
		weft_warn("fi_reject needs a request of this passive endpoint "
			  "that has not been answered");
		return -FI_EINVAL;
	}
	weft_conn_request_refuse(&taken, data, size);
	return 0;
}

static int no_getpeer(struct fid_ep *ep, void *address, size_t *size)
{
	return -FI_ENOTCONN;
}

static struct fi_ops_cm cm_ops = {
	.size = offsetof(struct fi_ops_cm, join),
	.setname = pep_setname,
	.getname = pep_getname,
	.getpeer = no_getpeer,
	.listen = pep_listen,
	.reject = pep_reject,
};

static int pep_getopt(struct fid *fid, int level, int name, void *value,
		      size_t *size)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return weft_give_option(&(size_t){WEFT_CM_DATA_MAX}, sizeof(size_t),
				value, size);
}

static int pep_setopt(struct fid *fid, int level, int name, const void *value,
		      size_t size)
{
	return -FI_ENOPROTOOPT;
}

static ssize_t pep_cancel(struct fid *fid, void *context)
{
	return 0;
}

static struct fi_ops_ep option_ops = {
	.size = offsetof(struct fi_ops_ep, tx_ctx),
	.cancel = pep_cancel,
	.getopt = pep_getopt,
	.setopt = pep_setopt,
};

static int pep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct pep *pep = pep_of(fid);

	if (!pep->eq && (pep->eq = weft_eq_hold(other)))
		return 0;
	weft_warn("a passive endpoint is bound to one event queue");
	return -FI_EINVAL;
}

static int pep_control(struct fid *fid, int command, void *argument)
{
	const int *backlog = argument;

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!backlog || *backlog < 1)
		return -FI_EINVAL;
	pthread_mutex_lock(&mutex);
	pep_of(fid)->backlog = (size_t)*backlog;
	pthread_mutex_unlock(&mutex);
	return 0;
}

/* A request that an endpoint has been opened for stays, for that to accept. */
static void refuse_requests(struct pep *pep)
{
	struct request *request = LIST_FIRST(&pep->requests);

	for (struct request *next; request; request = next) {
		struct weft_conn_request taken;

		next = LIST_NEXT(request, link);
		disown(request);
		if (request->claimant)
			continue;
		taken = take(request);
		weft_conn_request_reject(&taken, "it has stopped listening");
	}
}

static int pep_close(struct fid *fid)
{
	struct pep *pep = pep_of(fid);

	pep->fabric->users--;
	if (pep->generation != weft_fork_generation())
		return 0;
	weft_acceptor_destroy(&pep->acceptor);
	weft_service_destroy(&pep->service);
	pthread_mutex_lock(&mutex);
	refuse_requests(pep);
	weft_multimap_remove(&handles, &pep->known.keyed);
	pthread_mutex_unlock(&mutex);
	weft_eq_forget(pep->eq, fid);
	weft_eq_drop(pep->eq);
	fi_freeinfo(pep->info);
	free(pep);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = pep_close,
	.bind = pep_bind,
	.control = pep_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static int take_auth_key(struct weft_listener *listener,
			 const struct fi_info *info)
{
	const struct fi_domain_attr *domain = info->domain_attr;
	const struct fi_ep_attr *attr = info->ep_attr;
	bool own = attr->auth_key && attr->auth_key_size;
	const uint8_t *key = own ? attr->auth_key : domain->auth_key;
	size_t size = own ? attr->auth_key_size : domain->auth_key_size;

	if (!weft_hint_limit("auth_key_size", size, WEFT_AUTH_KEY_MAX))
		return -FI_EINVAL;
	listener->auth_key_size = key ? size : 0;
	if (key)
		memcpy(listener->auth_key, key, size);
	return 0;
}

static int pep_init(struct pep *pep, const struct fi_info *info)
{
	struct weft_listener *listener = &pep->acceptor.listener;
	struct weft_selection selection;
	char why[WEFT_REASON_SIZE];
	int ret = weft_configure(NULL, &pep->settings, &selection);

	if (!ret)
		ret = weft_info_source(info, info->addr_format, &pep->src_addr);
	if (!ret)
		ret = take_auth_key(listener, info);
	if (!ret && !(pep->info = fi_dupinfo(info)))
		ret = -FI_ENOMEM;
	if (!ret &&
	    (ret = weft_acceptor_init(&pep->acceptor, &pep->settings, why)))
		weft_warn("%s", why);
	if (ret)
		return ret;
	pep->info->ep_attr->type = FI_EP_MSG;
	pep->remote = selection.remote;
	pep->backlog = SOMAXCONN;
	pep->generation = weft_fork_generation();
	listener->passive = true;
	listener->on_request = on_request;
	weft_service_init(&pep->service);
	return 0;
}

int weft_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		  struct fid_pep **result, void *context)
{
	struct pep *pep;
	int ret;

	if (!info || !info->ep_attr || !info->domain_attr || !result)
		return -FI_EINVAL;
	if (info->ep_attr->type != FI_EP_MSG &&
	    info->ep_attr->type != FI_EP_UNSPEC) {
		weft_hint_refuse_value("ep_attr->type", FI_TYPE_EP_TYPE,
				       info->ep_attr->type,
				       "FI_EP_MSG for a passive endpoint");
		return -FI_EINVAL;
	}
	pep = calloc(1, sizeof(*pep));
	ret = pep ? pep_init(pep, info) : -FI_ENOMEM;
	if (ret) {
		if (pep)
			fi_freeinfo(pep->info);
		free(pep);
		return ret;
	}
	pep->fid = (struct fid_pep){.fid = {.fclass = FI_CLASS_PEP,
					    .context = context,
					    .ops = &fid_ops},
				    .ops = &option_ops,
				    .cm = &cm_ops};
	pep->fabric = weft_container(fabric, struct weft_fabric, fid);
	pep->fabric->users++;
	pep->known.name = pep->src_addr;
	pthread_mutex_lock(&mutex);
	weft_multimap_add(&handles, &pep->known.keyed, (uintptr_t)&pep->fid);
	pthread_mutex_unlock(&mutex);
	*result = &pep->fid;
	return 0;
}
