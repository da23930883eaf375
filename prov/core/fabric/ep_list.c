#include "fabric/ep_list.h"

#include "fabric/ep.h"

void weft_ep_list_init(struct weft_ep_list *list, struct fid_domain *domain,
		       bool polled)
{
	list->domain = weft_domain_of(domain);
	list->domain->users++;
	pthread_mutex_init(&list->mutex, NULL);
	TAILQ_INIT(&list->entries);
	TAILQ_INIT(&list->joining);
	list->polled = polled;
	list->guarded = polled && !list->domain->thread_completion;
	weft_lock_init(&list->readers, list->domain->biased);
}

static void remove_entry(struct weft_ep_list *list, struct weft_ep_entry *entry)
{
	TAILQ_REMOVE(&list->entries, entry, link);
	weft_ring_destroy(&entry->ring);
	weft_ep_drop(entry->ep);
	free(entry);
}

/* The mutex is held, and nobody is reading. */
static void update(struct weft_ep_list *list)
{
	struct weft_ep_entry *entry, *kept = NULL;
	size_t count = 0;

	list->changed = false;
	TAILQ_CONCAT(&list->entries, &list->joining, link);
	entry = TAILQ_FIRST(&list->entries);
	for (struct weft_ep_entry *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (entry->left && weft_ring_empty(&entry->ring)) {
			remove_entry(list, entry);
		} else {
			kept = entry;
			count++;
		}
	}
	list->sole = count == 1 && !kept->left ? kept : NULL;
}

void weft_ep_list_update(struct weft_ep_list *list)
{
	pthread_mutex_lock(&list->mutex);
	update(list);
	pthread_mutex_unlock(&list->mutex);
}

/* Unlocks the mutex.  Where the application keeps readers apart, only the next
 * of them can make the change. */
static void announce_change(struct weft_ep_list *list)
{
	list->changed = true;
	list->sole = NULL;
	if (!list->polled)
		update(list);
	pthread_mutex_unlock(&list->mutex);
	if (!list->guarded)
		return;
	weft_lock_seize(&list->readers);
	weft_ep_list_update(list);
	weft_lock_release(&list->readers);
}

int weft_ep_list_close(struct weft_ep_list *list, const char *object)
{
	struct weft_ep_entry *entry;
	int ret;

	if (weft_domain_is_inherited(list->domain))
		return 1;
	ret = weft_check_unused(
		&list->users, object,
		"an open endpoint, region, set or trigger uses it");
	if (ret)
		return ret;
	TAILQ_CONCAT(&list->entries, &list->joining, link);
	entry = TAILQ_FIRST(&list->entries);
	for (struct weft_ep_entry *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		remove_entry(list, entry);
	}
	pthread_mutex_destroy(&list->mutex);
	weft_lock_destroy(&list->readers);
	list->domain->users--;
	return 0;
}

struct weft_ep_entry *weft_ep_list_join(struct weft_ep_list *list,
					struct weft_ep *ep,
					struct weft_waiter *waiter)
{
	struct weft_ep_entry *entry = weft_calloc_lines(sizeof(*entry));

	if (!entry || (waiter && weft_ring_init(&entry->ring, waiter))) {
		free(entry);
		return NULL;
	}
	entry->ep = ep;
	ep->references++;
	list->users++;
	pthread_mutex_lock(&list->mutex);
	TAILQ_INSERT_TAIL(&list->joining, entry, link);
	announce_change(list);
	return entry;
}

void weft_ep_list_leave(struct weft_ep_list *list, struct weft_ep_entry *entry)
{
	pthread_mutex_lock(&list->mutex);
	entry->left = true;
	announce_change(list);
	list->users--;
}
