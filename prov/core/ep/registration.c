#include "ep/registration.h"

#include "base/log.h"

static struct weft_registration *
find(struct weft_mr *mr, const struct weft_route *route, unsigned int access)
{
	struct weft_registration *each;

	pthread_mutex_lock(&mr->domain->mrs.mutex);
	LIST_FOREACH(each, &mr->registrations, link)
		if (each->route == route && each->access == access)
			break;
	pthread_mutex_unlock(&mr->domain->mrs.mutex);
	return each;
}

static struct weft_registration *
create(struct weft_mr *mr, const struct weft_route *route, unsigned int access)
{
	struct weft_registration *fresh = malloc(sizeof(*fresh));
	char why[WEFT_REASON_SIZE];

	if (!fresh)
		return NULL;
	*fresh = (struct weft_registration){
		.mr = mr, .route = route, .access = access, .listed = true};
	/* Listed first, so that an invalidation during the call covers it. */
	pthread_mutex_lock(&mr->domain->mrs.mutex);
	LIST_INSERT_HEAD(&mr->registrations, fresh, link);
	pthread_mutex_unlock(&mr->domain->mrs.mutex);
	if (route->ops.expose(route->iface, weft_buffer_base(&mr->memory),
			      mr->bounds.length, access, &fresh->memory,
			      &fresh->key, why)) {
		fresh->memory = NULL;
		weft_inform("cannot register a region with %s, so RMA on it is "
			    "emulated: %s",
			    route->name, why);
	}
	return fresh;
}

struct weft_registration *weft_registration_get(struct weft_mr *mr,
						const struct weft_route *route,
						unsigned int access)
{
	struct weft_registration *registration = find(mr, route, access);

	if (!registration)
		registration = create(mr, route, access);
	if (registration)
		registration->users++;
	return registration;
}

static void unlist(struct weft_registration *registration)
{
	if (registration->listed)
		LIST_REMOVE(registration, link);
	registration->listed = false;
}

void weft_registration_put(struct weft_registration *registration)
{
	const struct weft_route *route;

	if (!registration || --registration->users)
		return;
	route = registration->route;
	pthread_mutex_lock(&registration->mr->domain->mrs.mutex);
	unlist(registration);
	pthread_mutex_unlock(&registration->mr->domain->mrs.mutex);
	if (registration->memory)
		route->ops.conceal(route->iface, registration->memory);
	free(registration);
}

void weft_registration_invalidate(struct weft_mr *mr)
{
	pthread_mutex_lock(&mr->domain->mrs.mutex);
	while (!LIST_EMPTY(&mr->registrations))
		unlist(LIST_FIRST(&mr->registrations));
	pthread_mutex_unlock(&mr->domain->mrs.mutex);
}
