/* Making and ending registrations. */
#include "ep/registration.h"

#include <unistd.h>

#include "base/log.h"
#include "common/memlock.h"

enum {
	/* Of RLIMIT_MEMLOCK, the cache takes one part in so many and regions
	 * another.  The rest is for queues, and for the application. */
	MEMLOCK_SHARES = 4,
};

static size_t memlock_share(void)
{
	size_t limit = weft_lockable_bytes();

	return limit == SIZE_MAX ? limit : limit / MEMLOCK_SHARES;
}

/* Half of what a rank has, if there is one on each processor. */
static size_t memory_share(void)
{
	return (size_t)sysconf(_SC_PHYS_PAGES) /
	       (size_t)sysconf(_SC_NPROCESSORS_CONF) / 2 *
	       (size_t)sysconf(_SC_PAGESIZE);
}

void weft_registrar_init(struct weft_domain *domain)
{
	struct weft_registrar *registrar = &domain->registrar;

	pthread_mutex_init(&registrar->mutex, NULL);
	pthread_cond_init(&registrar->pinned, NULL);
	TAILQ_INIT(&registrar->lru);
	registrar->sweep_due = WEFT_NEVER;
	registrar->region_limit = memlock_share();
	registrar->cache_limit = domain->settings.mr_cache_size;
	if (domain->settings.mr_cache_size == UINT64_MAX)
		registrar->cache_limit =
			weft_min(memory_share(), registrar->region_limit);
	registrar->trusts_monitor = domain->settings.trust_userfaultfd ||
				    !weft_monitor_misses_guard_regions();
}

void weft_registrar_destroy(struct weft_domain *domain)
{
	struct weft_registrar *registrar = &domain->registrar;

	weft_registrar_shrink(registrar);
	if (registrar->monitor == WEFT_MONITOR_OPEN)
		weft_monitor_close();
	pthread_cond_destroy(&registrar->pinned);
	pthread_mutex_destroy(&registrar->mutex);
}

static bool open_monitor(struct weft_registrar *registrar)
{
	char why[WEFT_REASON_SIZE];

	if (registrar->monitor == WEFT_MONITOR_UNTRIED) {
		if (weft_monitor_open(why)) {
			weft_inform(
				"pinned memory is not cached, and peers map "
				"only Weft's own: %s",
				why);
			registrar->monitor = WEFT_MONITOR_ABSENT;
		} else {
			registrar->monitor = WEFT_MONITOR_OPEN;
			registrar->changes_seen = weft_monitor_count();
		}
	}
	return registrar->monitor == WEFT_MONITOR_OPEN;
}

bool weft_registrar_watch(struct weft_registrar *registrar,
			  struct weft_interval range)
{
	return registrar->cache_limit && open_monitor(registrar) &&
	       weft_monitor_watch(range);
}

bool weft_registrar_monitor(struct weft_registrar *registrar)
{
	bool open;

	pthread_mutex_lock(&registrar->mutex);
	open = open_monitor(registrar);
	pthread_mutex_unlock(&registrar->mutex);
	return open;
}

static struct weft_registration *wrap(struct weft_registration fields,
				      const struct weft_packed_key *key)
{
	size_t length = fields.memory ? key->length : 0;
	struct weft_registration *registration =
		malloc(sizeof(*registration) + length);

	if (!registration)
		return NULL;
	*registration = fields;
	registration->users = 1;
	registration->key_length = length;
	weft_copy(registration->key, key->data, length);
	return registration;
}

static void end(const struct weft_registration *registration)
{
	const struct weft_pd_slot *pd = registration->pd;
	const struct weft_route *route = registration->route;

	if (registration->memory && pd)
		pd->ops.dereg(pd->handle, registration->memory);
	else if (registration->memory)
		route->ops.conceal(route->iface, registration->memory);
}

void weft_registration_put(struct weft_registration *registration)
{
	if (!registration || --registration->users)
		return;
	end(registration);
	free(registration);
}

struct weft_pin weft_pin_of(const struct weft_pd_slot *pd,
			    struct weft_kind *kind, struct weft_interval range,
			    unsigned int access)
{
	/* A target may watch its memory for a flag that follows the data. */
	bool ordered = access & (WEFT_ACCESS_WRITE | WEFT_ACCESS_ATOMIC);

	return (struct weft_pin){
		.pd = pd,
		.kind = kind,
		.reg = {.base = (void *)range.start,
			.length = range.end - range.start,
			.access = access,
			.flags = ordered ? 0 : WEFT_REG_RELAXED,
			.kind = kind ? WEFT_MEMORY_CUDA : WEFT_MEMORY_HOST,
			.dmabuf = -1}};
}

/* Device memory goes by dmabuf, or else as a pointer that a peer-memory driver
 * may know. */
static int pin_device(const struct weft_pin *pin, struct weft_memory **memory,
		      struct weft_packed_key *key, char *why)
{
	const struct weft_pd_slot *pd = pin->pd;
	bool may_ask_driver = !pin->kind->loopback;
	struct weft_reg reg = pin->reg;
	uint64_t allocation;
	int ret = -FI_EOPNOTSUPP;

	if (!may_ask_driver && !pin->for_region)
		return weft_explain(why, ret, "they came without a descriptor");
	if (may_ask_driver && reg.dmabuf < 0 &&
	    pin->kind->ops->identify(reg.base, &allocation))
		return weft_explain(why, ret, "a NIC cannot reach such memory");
	if (may_ask_driver && reg.dmabuf < 0)
		reg.dmabuf = pin->kind->ops->dmabuf(
			pin->kind, reg.base, reg.length, &reg.dmabuf_offset);
	if (reg.dmabuf >= 0)
		ret = pd->ops.reg(pd->handle, &reg, memory, key, why);
	if (reg.dmabuf >= 0 && pin->reg.dmabuf < 0)
		close(reg.dmabuf);
	reg.dmabuf = -1;
	return ret ? pd->ops.reg(pd->handle, &reg, memory, key, why) : 0;
}

struct weft_registration *weft_pin(struct weft_pin *pin)
{
	const struct weft_pd_slot *pd = pin->pd;
	uintptr_t start = (uintptr_t)pin->reg.base;
	struct weft_registration *registration,
		fields = {.range = {start, start + pin->reg.length},
			  .access = pin->reg.access,
			  .pd = pd,
			  .kind = pin->kind};
	struct weft_packed_key key;
	char why[WEFT_REASON_SIZE] = "";

	key.length = 0;
	pin->status = pin->kind ? pin_device(pin, &fields.memory, &key, why)
				: pd->ops.reg(pd->handle, &pin->reg,
					      &fields.memory, &key, why);
	if (pin->status)
		fields.memory = NULL;
	if (pin->status && !(pin->reg.flags & WEFT_REG_ON_DEMAND))
		weft_inform(
			"cannot register %zu bytes at %p, so they are %s: %s",
			pin->reg.length, pin->reg.base,
			pin->kind ? "staged" : "moved another way", why);
	registration = wrap(fields, &key);
	if (!registration)
		end(&fields);
	return registration;
}

struct weft_registration *weft_pin_firmly(struct weft_domain *domain,
					  struct weft_pin *pin)
{
	struct weft_registration *registration = weft_pin(pin);

	if (pin->status != -FI_ENOMEM ||
	    !weft_registrar_shrink(&domain->registrar))
		return registration;
	free(registration);
	return weft_pin(pin);
}

struct weft_registration *weft_expose(const struct weft_route *route,
				      struct weft_interval range,
				      unsigned int access, char *why)
{
	struct weft_registration *registration,
		fields = {.range = range, .access = access, .route = route};
	struct weft_packed_key key;

	key.length = 0;
	if (route->ops.expose(route->iface, (void *)range.start,
			      range.end - range.start, access, &fields.memory,
			      &key, why))
		return NULL;
	registration = wrap(fields, &key);
	if (!registration)
		end(&fields);
	return registration;
}

bool weft_registration_is_possible(const struct weft_peer *peer,
				   const struct weft_buffer *buffer)
{
	const struct weft_route *route = peer->conn.route;

	if (weft_buffer_is_plain(buffer))
		return weft_peer_pd(peer) || route->ops.expose;
	/* A transport with a protection domain takes device memory only there.
	 */
	return weft_peer_has(peer, WEFT_TRANSPORT_CUDA) &&
	       weft_buffer_is_cuda(buffer) &&
	       (weft_peer_pd(peer) || (route->ops.expose && !route->info.pd));
}

struct weft_registration *
weft_registration_find(struct weft_peer *peer, const struct weft_buffer *buffer,
		       unsigned int access)
{
	const struct weft_pd_slot *pd = weft_peer_pd(peer);
	struct weft_registration *registration = NULL;

	/* A key that lasts must not let a peer write. */
	if (!pd || access & WEFT_ACCESS_WRITE)
		return NULL;
	if (buffer->desc && (buffer->length >= WEFT_DESCRIBED_MIN ||
			     weft_buffer_device(buffer)))
		registration = weft_registration_described(peer->ep->domain, pd,
							   buffer, access);
	if (!registration && buffer->length > WEFT_COPIED_MAX)
		registration =
			weft_registration_cached(peer->ep, pd, buffer, access);
	return registration;
}

struct weft_registration *
weft_registration_make(struct weft_peer *peer, const struct weft_buffer *buffer,
		       size_t offset, size_t length, unsigned int access)
{
	const struct weft_pd_slot *pd = weft_peer_pd(peer);
	uintptr_t start = (uintptr_t)weft_buffer_base(buffer) + offset;
	struct weft_interval range = {start, start + length};
	struct weft_registration *registration;
	char why[WEFT_REASON_SIZE];
	struct weft_pin pin;

	if (!pd)
		return weft_expose(peer->conn.route, range, access, why);
	pin = weft_pin_of(pd, weft_buffer_device(buffer), range, access);
	registration = weft_pin_firmly(peer->ep->domain, &pin);
	if (!pin.status)
		return registration;
	free(registration);
	return NULL;
}
