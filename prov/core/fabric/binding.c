#include "fabric/binding.h"

void weft_hub_init(struct weft_hub *hub, struct fid_domain *domain)
{
	hub->domain = weft_domain_of(domain);
	hub->domain->users++;
	pthread_mutex_init(&hub->mutex, NULL);
	TAILQ_INIT(&hub->members);
}

int weft_hub_close(struct weft_hub *hub, const char *object)
{
	struct weft_member *member = TAILQ_FIRST(&hub->members);
	int ret;

	if (weft_realm_is_inherited(&hub->domain->realm))
		return 1;
	ret = weft_check_unused(&hub->users, object,
				"an open endpoint or region is bound to it");
	if (ret)
		return ret;
	for (struct weft_member *next; member; member = next) {
		next = TAILQ_NEXT(member, link);
		weft_hub_remove(hub, member);
	}
	pthread_mutex_destroy(&hub->mutex);
	hub->domain->users--;
	return 0;
}

struct weft_member *weft_hub_join(struct weft_hub *hub,
				  struct weft_engine *engine,
				  struct weft_waiter *waiter)
{
	struct weft_member *member = calloc(1, sizeof(*member));

	if (!member || (waiter && weft_ring_init(&member->ring, waiter))) {
		free(member);
		return NULL;
	}
	member->engine = engine;
	hub->users++;
	pthread_mutex_lock(&hub->mutex);
	TAILQ_INSERT_TAIL(&hub->members, member, link);
	pthread_mutex_unlock(&hub->mutex);
	return member;
}

void weft_hub_remove(struct weft_hub *hub, struct weft_member *member)
{
	TAILQ_REMOVE(&hub->members, member, link);
	weft_ring_destroy(&member->ring);
	free(member);
}

void weft_hub_leave(struct weft_hub *hub, struct weft_member *member)
{
	pthread_mutex_lock(&hub->mutex);
	member->engine = NULL;
	if (weft_ring_empty(&member->ring))
		weft_hub_remove(hub, member);
	pthread_mutex_unlock(&hub->mutex);
	hub->users--;
}
