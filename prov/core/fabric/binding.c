#include "fabric/binding.h"

#include "fabric/ep.h"

void weft_hub_init(struct weft_hub *hub, struct fid_domain *domain, bool polled)
{
	hub->domain = weft_domain_of(domain);
	hub->domain->users++;
	pthread_mutex_init(&hub->mutex, NULL);
	TAILQ_INIT(&hub->members);
	TAILQ_INIT(&hub->joining);
	hub->unlocked = polled && hub->domain->realm.serial_queues;
}

static void remove_member(struct weft_hub *hub, struct weft_member *member)
{
	TAILQ_REMOVE(&hub->members, member, link);
	weft_ring_destroy(&member->ring);
	weft_ep_drop(weft_container(member->engine, struct weft_ep, engine));
	free(member);
}

/* The mutex is held, and nobody is reading. */
static void update(struct weft_hub *hub)
{
	struct weft_member *member;

	hub->changed = false;
	TAILQ_CONCAT(&hub->members, &hub->joining, link);
	member = TAILQ_FIRST(&hub->members);
	for (struct weft_member *next; member; member = next) {
		next = TAILQ_NEXT(member, link);
		if (member->left && weft_ring_empty(&member->ring))
			remove_member(hub, member);
	}
	member = TAILQ_FIRST(&hub->members);
	hub->sole = hub->unlocked && member && !member->left &&
				    !TAILQ_NEXT(member, link)
			    ? member
			    : NULL;
}

void weft_hub_update(struct weft_hub *hub)
{
	pthread_mutex_lock(&hub->mutex);
	update(hub);
	pthread_mutex_unlock(&hub->mutex);
}

/* The mutex is held. */
static void announce_change(struct weft_hub *hub)
{
	hub->changed = true;
	hub->sole = NULL;
	if (!hub->unlocked)
		update(hub);
}

int weft_hub_close(struct weft_hub *hub, const char *object)
{
	struct weft_member *member;
	int ret;

	if (weft_realm_is_inherited(&hub->domain->realm))
		return 1;
	ret = weft_check_unused(&hub->users, object,
				"an open endpoint or region is bound to it");
	if (ret)
		return ret;
	TAILQ_CONCAT(&hub->members, &hub->joining, link);
	member = TAILQ_FIRST(&hub->members);
	for (struct weft_member *next; member; member = next) {
		next = TAILQ_NEXT(member, link);
		remove_member(hub, member);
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
	weft_container(engine, struct weft_ep, engine)->references++;
	hub->users++;
	pthread_mutex_lock(&hub->mutex);
	TAILQ_INSERT_TAIL(&hub->joining, member, link);
	announce_change(hub);
	pthread_mutex_unlock(&hub->mutex);
	return member;
}

void weft_hub_leave(struct weft_hub *hub, struct weft_member *member)
{
	pthread_mutex_lock(&hub->mutex);
	member->left = true;
	announce_change(hub);
	pthread_mutex_unlock(&hub->mutex);
	hub->users--;
}
