/*
 * The registrations of memory regions.  A region has one for each protection
 * domain, and more only if a peer is to have other rights than it gives.
 *
 * A descriptor is a serial number and not a pointer, since an application that
 * is not asked for descriptors may pass anything.
 */
#include "base/log.h"
#include "ep/native.h"
#include "ep/registration.h"

enum {
	REMOTE = WEFT_ACCESS_READ | WEFT_ACCESS_WRITE,
};

static size_t size_of(const struct weft_mr *mr)
{
	return mr->memory.length;
}

void weft_registrar_add(struct weft_mr *mr)
{
	struct weft_registrar *registrar = &mr->domain->registrar;
	bool on_device = weft_mr_is_scattered(mr)
				 ? !!mr->memory.mixed
				 : !weft_buffer_is_plain(&mr->memory);

	TAILQ_INIT(&mr->registrations);
	pthread_mutex_lock(&registrar->mutex);
	mr->memory.desc =
		(void *)(uintptr_t)(++registrar->last_serial << 1 | on_device);
	weft_multimap_add(&registrar->regions, &mr->by_desc,
			  (uintptr_t)mr->memory.desc);
	if (weft_buffer_is_cuda(&mr->memory))
		LIST_INSERT_HEAD(&registrar->device_regions, mr, link);
	else
		LIST_INSERT_HEAD(&registrar->host_regions, mr, link);
	pthread_mutex_unlock(&registrar->mutex);
}

static size_t locked_bytes(const struct weft_registration *registration)
{
	return registration->memory && !registration->kind
		       ? registration->range.end - registration->range.start
		       : 0;
}

static void unlist(struct weft_mr *mr, struct weft_registration *registration)
{
	TAILQ_REMOVE(&mr->registrations, registration, link);
	mr->domain->registrar.region_bytes -= locked_bytes(registration);
	weft_registration_put(registration);
}

static void unlist_all(struct weft_mr *mr)
{
	struct weft_registration *each = TAILQ_FIRST(&mr->registrations);

	for (struct weft_registration *next; each; each = next) {
		next = TAILQ_NEXT(each, link);
		unlist(mr, each);
	}
}

void weft_registrar_unpin(struct weft_mr *mr)
{
	pthread_mutex_lock(&mr->domain->registrar.mutex);
	unlist_all(mr);
	mr->remapped = false;
	pthread_mutex_unlock(&mr->domain->registrar.mutex);
}

void weft_registrar_unpin_range(struct weft_domain *domain,
				struct weft_interval range)
{
	struct weft_mr *mr;

	pthread_mutex_lock(&domain->registrar.mutex);
	LIST_FOREACH(mr, &domain->registrar.host_regions, link)
		if (weft_intervals_overlap(weft_buffer_interval(&mr->memory),
					   range))
			unlist_all(mr);
	pthread_mutex_unlock(&domain->registrar.mutex);
}

void weft_registrar_remove(struct weft_mr *mr)
{
	struct weft_registrar *registrar = &mr->domain->registrar;

	pthread_mutex_lock(&registrar->mutex);
	while (mr->pinning)
		pthread_cond_wait(&registrar->pinned, &registrar->mutex);
	weft_multimap_remove(&registrar->regions, &mr->by_desc);
	LIST_REMOVE(mr, link);
	unlist_all(mr);
	pthread_mutex_unlock(&registrar->mutex);
}

/* Whether it still has the region's pages, as far as the monitor knows. */
static bool is_current(struct weft_mr *mr,
		       struct weft_registration *registration)
{
	uint64_t count = registration->watched ? weft_monitor_count() : 0;
	struct weft_interval range;

	for (; registration->changes_seen < count;
	     registration->changes_seen++) {
		if (!weft_monitor_change(registration->changes_seen, &range))
			return false;
		if (weft_intervals_overlap(range, registration->range)) {
			mr->remapped = true;
			return false;
		}
	}
	return true;
}

/* With `exact`, it must allow a peer no more reading or writing than that. */
static struct weft_registration *find(struct weft_mr *mr,
				      const struct weft_pd_slot *pd,
				      unsigned int access, bool exact)
{
	struct weft_registration *each = TAILQ_FIRST(&mr->registrations),
				 *refused = NULL;

	for (struct weft_registration *next; each; each = next) {
		next = TAILQ_NEXT(each, link);
		if (each->pd != pd || access & ~each->access ||
		    (exact && (access ^ each->access) & REMOTE))
			continue;
		if (!is_current(mr, each))
			unlist(mr, each);
		else if (each->memory)
			return each;
		else
			refused = each;
	}
	return refused;
}

/* Under the mutex, which it leaves meanwhile.  A refusal is listed too, so that
 * it is not asked again. */
static struct weft_registration *
create(struct weft_mr *mr, const struct weft_pd_slot *pd, unsigned int access)
{
	struct weft_registrar *registrar = &mr->domain->registrar;
	struct weft_interval range = weft_buffer_interval(&mr->memory);
	struct weft_pin pin = weft_pin_of(
		pd, weft_buffer_device(&mr->memory), range,
		access | (access & WEFT_ACCESS_WRITE ? WEFT_ACCESS_LOCAL_WRITE
						     : 0));
	bool watched = !pin.kind && weft_registrar_watch(registrar, range);
	uint64_t changes = watched ? weft_monitor_count() : 0;
	struct weft_registration *fresh;

	pin.for_region = true;
	pin.reg.dmabuf = mr->dmabuf;
	pin.reg.dmabuf_offset = mr->dmabuf_offset;
	mr->pinning++;
	pthread_mutex_unlock(&registrar->mutex);
	fresh = weft_pin_firmly(mr->domain, &pin);
	pthread_mutex_lock(&registrar->mutex);
	mr->pinning--;
	pthread_cond_broadcast(&registrar->pinned);
	if (!fresh)
		return NULL;
	fresh->watched = watched;
	fresh->changes_seen = changes;
	TAILQ_INSERT_TAIL(&mr->registrations, fresh, link);
	registrar->region_bytes += locked_bytes(fresh);
	return fresh;
}

static struct weft_registration *hold(struct weft_registration *registration)
{
	if (registration)
		registration->users++;
	return registration;
}

/* The peer reads the source of a long send or write. */
static unsigned int local_access(const struct weft_mr *mr)
{
	return (mr->access & (FI_SEND | FI_WRITE) ? WEFT_ACCESS_READ : 0) |
	       (mr->access & (FI_RECV | FI_READ) ? WEFT_ACCESS_LOCAL_WRITE : 0);
}

/* What the region will most likely be asked for. */
static unsigned int usual_access(const struct weft_mr *mr,
				 const struct weft_pd_slot *pd)
{
	unsigned int access = weft_native_access(
		mr, mr->bounds.rights,
		weft_native_offers_atomics(mr->domain, &pd->ops, &pd->info));

	return access ? access | (local_access(mr) & WEFT_ACCESS_LOCAL_WRITE)
		      : local_access(mr);
}

/* Whether to register it before a peer asks for its key. */
static bool is_worth_pinning(const struct weft_mr *mr,
			     const struct weft_pd_slot *pd)
{
	const struct weft_registrar *registrar = &mr->domain->registrar;

	if (weft_buffer_is_cuda(&mr->memory))
		return pd->info.flags & WEFT_TRANSPORT_CUDA;
	return weft_buffer_is_plain(&mr->memory) &&
	       weft_buffer_base(&mr->memory) && size_of(mr) > WEFT_COPIED_MAX &&
	       size_of(mr) <= registrar->region_limit &&
	       registrar->region_bytes <= registrar->region_limit - size_of(mr);
}

/* Under the mutex. */
static void pin_early(struct weft_mr *mr, const struct weft_pd_slot *pd)
{
	unsigned int access = usual_access(mr, pd);
	struct weft_registration *fresh;

	if (!access || !is_worth_pinning(mr, pd) || find(mr, pd, access, false))
		return;
	fresh = create(mr, pd, access);
	/* The application may not have mapped it yet. */
	if (fresh && !fresh->memory && !fresh->kind)
		unlist(mr, fresh);
}

/* The protection domain of the first transport that reaches other hosts, or
 * NULL.  The later ones are for peers that it fails to reach. */
static const struct weft_pd_slot *first_pd(struct weft_domain *domain,
					   bool even_deferred)
{
	const struct weft_selection *selection = &domain->selection;
	char why[WEFT_REASON_SIZE];

	for (size_t i = 0; i < selection->count; i++) {
		const struct weft_choice *choice = &selection->choices[i];

		if (!choice->usable)
			continue;
		if (choice->deferred && !even_deferred)
			return weft_pds_get(&domain->pds, i);
		if (!weft_pds_open(&domain->pds, i, why) &&
		    !(domain->pds.all[i].info.flags & WEFT_TRANSPORT_LOCAL))
			return weft_pds_get(&domain->pds, i);
	}
	return NULL;
}

void weft_registrar_pin(struct weft_mr *mr)
{
	struct weft_registrar *registrar = &mr->domain->registrar;
	const struct weft_pd_slot *pd;

	if (!registrar->looked_for_pd) {
		const struct weft_pd_slot *none = NULL;

		atomic_compare_exchange_strong(&registrar->first_pd, &none,
					       first_pd(mr->domain, false));
		registrar->looked_for_pd = true;
	}
	pd = registrar->first_pd;
	if (!pd)
		return;
	pthread_mutex_lock(&registrar->mutex);
	pin_early(mr, pd);
	pthread_mutex_unlock(&registrar->mutex);
}

static bool has_opened_deferred(const struct weft_domain *domain)
{
	for (size_t i = 0; i < domain->selection.count; i++)
		if (domain->selection.choices[i].deferred &&
		    domain->pds.all[i].open)
			return true;
	return false;
}

void weft_registrar_go_remote(struct weft_domain *domain)
{
	struct weft_registrar *registrar = &domain->registrar;
	const struct weft_pd_slot *pd = first_pd(domain, true);
	struct weft_mr *mr;

	if (!pd && !has_opened_deferred(domain))
		weft_selection_preload(&domain->selection, domain->pds.host);
	if (!pd || atomic_exchange(&registrar->first_pd, pd))
		return;
	pthread_mutex_lock(&registrar->mutex);
	LIST_FOREACH(mr, &registrar->host_regions, link)
		pin_early(mr, pd);
	LIST_FOREACH(mr, &registrar->device_regions, link)
		pin_early(mr, pd);
	pthread_mutex_unlock(&registrar->mutex);
}

static struct weft_registration *expose(const struct weft_route *route,
					const struct weft_mr *mr,
					unsigned int access)
{
	char why[WEFT_REASON_SIZE] = "out of memory";
	struct weft_registration *registration = weft_expose(
		route, weft_buffer_interval(&mr->memory), access, why);

	if (!registration)
		weft_inform("cannot register a region with %s, so RMA on it is "
			    "emulated: %s",
			    route->name, why);
	return registration;
}

struct weft_registration *weft_registration_grant(struct weft_peer *peer,
						  struct weft_mr *mr,
						  unsigned int access)
{
	struct weft_registrar *registrar = &mr->domain->registrar;
	const struct weft_pd_slot *pd = weft_peer_pd(peer);
	struct weft_registration *registration;

	if (!pd)
		return expose(peer->conn.route, mr, access);
	pthread_mutex_lock(&registrar->mutex);
	registration = find(mr, pd, access, true);
	if (!registration)
		registration = create(mr, pd, access);
	hold(registration);
	pthread_mutex_unlock(&registrar->mutex);
	return registration;
}

/* A region whose pages come and go is left to the cache. */
struct weft_registration *weft_registration_local(struct weft_mr *mr,
						  const struct weft_pd_slot *pd,
						  unsigned int access)
{
	struct weft_registration *registration = find(mr, pd, access, false);
	unsigned int usual = usual_access(mr, pd);

	if (!registration && !mr->remapped && is_worth_pinning(mr, pd))
		registration = create(
			mr, pd,
			access & ~usual ? access | local_access(mr) : usual);
	if (registration && !registration->memory && !registration->kind)
		return NULL;
	return hold(registration);
}

struct weft_mr *weft_registrar_region(struct weft_registrar *registrar,
				      const struct weft_buffer *buffer)
{
	struct weft_keyed *keyed = weft_multimap_first(&registrar->regions,
						       (uintptr_t)buffer->desc);
	struct weft_mr *mr =
		keyed ? weft_container(keyed, struct weft_mr, by_desc) : NULL;

	return mr && weft_mr_holds(mr, weft_buffer_interval(buffer)) ? mr
								     : NULL;
}

struct weft_registration *weft_registration_described(
	struct weft_domain *domain, const struct weft_pd_slot *pd,
	const struct weft_buffer *buffer, unsigned int access)
{
	struct weft_registration *registration = NULL;
	struct weft_mr *mr;

	pthread_mutex_lock(&domain->registrar.mutex);
	mr = weft_registrar_region(&domain->registrar, buffer);
	if (mr && weft_buffer_device(&mr->memory) == weft_buffer_device(buffer))
		registration = weft_registration_local(mr, pd, access);
	pthread_mutex_unlock(&domain->registrar.mutex);
	return registration;
}
