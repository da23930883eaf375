#include "base/trigger.h"

#include "base/log.h"

/* A binary heap, with the trigger that fires first at the top. */
struct heap {
	struct weft_trigger **slots;
	size_t count, room;
};

/* The triggers of one counter. */
struct weft_trigger_queue {
	struct weft_triggers *triggers;
	struct heap heaps[2]; /* by counts_errors */
	struct weft_trigger_list ready;
	bool stuck; /* the first of those has just refused to fire */
	TAILQ_ENTRY(weft_trigger_queue) link; /* while `ready` is not empty */
};

static _Thread_local const struct weft_triggers *expected;

static bool precedes(const struct weft_trigger *a, const struct weft_trigger *b)
{
	return a->threshold != b->threshold ? a->threshold < b->threshold
					    : a->order < b->order;
}

static void place(struct heap *heap, struct weft_trigger *trigger, size_t index)
{
	heap->slots[index] = trigger;
	trigger->index = index;
}

/* Fills the hole at `index` with the trigger, or with what must come first. */
static void settle(struct heap *heap, struct weft_trigger *trigger,
		   size_t index)
{
	for (; index && precedes(trigger, heap->slots[(index - 1) / 2]);
	     index = (index - 1) / 2)
		place(heap, heap->slots[(index - 1) / 2], index);
	for (size_t child; (child = 2 * index + 1) < heap->count;
	     index = child) {
		if (child + 1 < heap->count &&
		    precedes(heap->slots[child + 1], heap->slots[child]))
			child++;
		if (!precedes(heap->slots[child], trigger))
			break;
		place(heap, heap->slots[child], index);
	}
	place(heap, trigger, index);
}

static bool heap_add(struct heap *heap, struct weft_trigger *trigger)
{
	if (heap->count == heap->room) {
		size_t room = weft_max(2 * heap->room, 16);
		struct weft_trigger **slots = reallocarray(
			heap->slots, room, sizeof(struct weft_trigger *));

		if (!slots)
			return false;
		heap->slots = slots;
		heap->room = room;
	}
	heap->count++;
	settle(heap, trigger, heap->count - 1);
	return true;
}

static void stop_waiting(struct weft_trigger *trigger)
{
	struct heap *heaps = trigger->counter->triggers->heaps;
	struct heap *heap = &heaps[trigger->counts_errors];

	if (trigger->index < --heap->count)
		settle(heap, heap->slots[heap->count], trigger->index);
	if (!heaps[0].count && !heaps[1].count)
		atomic_fetch_and(&trigger->counter->watchers,
				 (unsigned char)~WEFT_WATCHER_TRIGGER);
}

static void make_ready(struct weft_trigger *trigger, bool first)
{
	struct weft_trigger_queue *queue = trigger->counter->triggers;

	if (TAILQ_EMPTY(&queue->ready))
		TAILQ_INSERT_TAIL(&queue->triggers->ready, queue, link);
	if (first)
		TAILQ_INSERT_HEAD(&queue->ready, trigger, link);
	else
		TAILQ_INSERT_TAIL(&queue->ready, trigger, link);
	trigger->ready = true;
	queue->triggers->due = true;
}

static void unlist(struct weft_trigger *trigger)
{
	struct weft_trigger_queue *queue = trigger->counter->triggers;
	struct weft_triggers *triggers = queue->triggers;

	weft_multimap_remove(&triggers->by_context, &trigger->by_context);
	if (!trigger->ready) {
		stop_waiting(trigger);
		return;
	}
	TAILQ_REMOVE(&queue->ready, trigger, link);
	if (TAILQ_EMPTY(&queue->ready))
		TAILQ_REMOVE(&triggers->ready, queue, link);
	triggers->due = !TAILQ_EMPTY(&triggers->ready);
}

static struct weft_trigger *next_due(const struct weft_counter *counter)
{
	const struct heap *heaps = counter->triggers->heaps;
	uint64_t value = atomic_load(&counter->value);
	uint64_t counts[] = {value, value + atomic_load(&counter->errors)};
	struct weft_trigger *next = NULL;

	for (size_t i = 0; i < weft_count(counts); i++)
		if (heaps[i].count &&
		    heaps[i].slots[0]->threshold <= counts[i] &&
		    (!next || precedes(heaps[i].slots[0], next)))
			next = heaps[i].slots[0];
	return next;
}

static bool promote(const struct weft_counter *counter)
{
	struct weft_trigger *trigger;
	bool any = false;

	while ((trigger = next_due(counter))) {
		stop_waiting(trigger);
		make_ready(trigger, false);
		any = true;
	}
	return any;
}

void weft_triggers_check(struct weft_counter *counter)
{
	struct weft_triggers *triggers = counter->triggers->triggers;
	bool any;

	pthread_mutex_lock(&triggers->mutex);
	any = promote(counter);
	pthread_mutex_unlock(&triggers->mutex);
	if (any && expected != triggers)
		weft_client_kick(&triggers->client);
}

/* Fires until each counter has none ready, or one that must wait.  Returns
 * whether any must. */
static bool fire(struct weft_triggers *triggers, bool unasked)
{
	struct weft_trigger_queue *queue;
	struct weft_trigger *trigger;
	bool again;

	pthread_mutex_lock(&triggers->firing);
	pthread_mutex_lock(&triggers->mutex);
	for (;;) {
		TAILQ_FOREACH(queue, &triggers->ready, link)
			if (!queue->stuck)
				break;
		if (!queue)
			break;
		trigger = TAILQ_FIRST(&queue->ready);
		unlist(trigger);
		pthread_mutex_unlock(&triggers->mutex);
		again = !trigger->fire(trigger, unasked);
		pthread_mutex_lock(&triggers->mutex);
		if (!again)
			continue;
		weft_multimap_add(&triggers->by_context, &trigger->by_context,
				  (uintptr_t)trigger->context);
		make_ready(trigger, true);
		queue->stuck = true;
	}
	TAILQ_FOREACH(queue, &triggers->ready, link)
		queue->stuck = false;
	again = triggers->due;
	pthread_mutex_unlock(&triggers->mutex);
	pthread_mutex_unlock(&triggers->firing);
	return again;
}

static uint64_t serve(struct weft_client *client, unsigned int causes)
{
	struct weft_triggers *triggers =
		weft_container(client, struct weft_triggers, client);
	bool again;

	expected = triggers;
	again = fire(triggers, true);
	expected = NULL;
	return again ? weft_now() + WEFT_MS : WEFT_NEVER;
}

void weft_triggers_expect(struct weft_triggers *triggers)
{
	expected = triggers;
}

void weft_triggers_run(struct weft_triggers *triggers)
{
	if (atomic_load(&triggers->due) && fire(triggers, false))
		weft_client_kick(&triggers->client);
	expected = NULL;
}

/* Not under `firing`, which the service thread takes under its own mutex. */
static int start_serving(struct weft_triggers *triggers)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	char why[WEFT_REASON_SIZE];
	int ret = 0;

	if (triggers->used)
		return 0;
	pthread_mutex_lock(&mutex);
	if (!triggers->used)
		ret = weft_service_add(triggers->service, &triggers->client, -1,
				       why);
	triggers->used = !ret;
	pthread_mutex_unlock(&mutex);
	if (ret)
		weft_warn("%s", why);
	return ret;
}

static bool enqueue(struct weft_triggers *triggers,
		    struct weft_trigger *trigger)
{
	struct weft_counter *counter = trigger->counter;

	if (!counter->triggers) {
		counter->triggers = calloc(1, sizeof(*counter->triggers));
		if (!counter->triggers)
			return false;
		counter->triggers->triggers = triggers;
		TAILQ_INIT(&counter->triggers->ready);
	}
	trigger->ready = false;
	trigger->order = triggers->added++;
	if (!heap_add(&counter->triggers->heaps[trigger->counts_errors],
		      trigger))
		return false;
	weft_multimap_add(&triggers->by_context, &trigger->by_context,
			  (uintptr_t)trigger->context);
	atomic_fetch_or(&counter->watchers, WEFT_WATCHER_TRIGGER);
	promote(counter);
	return true;
}

int weft_triggers_add(struct weft_triggers *triggers,
		      struct weft_trigger *trigger)
{
	struct weft_counter *counter = trigger->counter;
	int ret = start_serving(triggers);

	if (ret)
		return ret;
	weft_triggers_expect(triggers);
	pthread_mutex_lock(&triggers->mutex);
	ret = enqueue(triggers, trigger) ? 0 : -FI_ENOMEM;
	pthread_mutex_unlock(&triggers->mutex);
	weft_counter_watch_peers(counter);
	weft_triggers_run(triggers);
	return ret;
}

struct search {
	bool (*matches)(const struct weft_trigger *trigger,
			const void *argument);
	const void *argument;
	struct weft_trigger_list *taken;
};

static void consider(struct weft_keyed *keyed, void *argument)
{
	struct weft_trigger *trigger =
		weft_container(keyed, struct weft_trigger, by_context);
	const struct search *search = argument;

	if (!search->matches(trigger, search->argument))
		return;
	unlist(trigger);
	TAILQ_INSERT_TAIL(search->taken, trigger, link);
}

void weft_triggers_take(struct weft_triggers *triggers, const void *context,
			bool (*matches)(const struct weft_trigger *trigger,
					const void *argument),
			const void *argument, struct weft_trigger_list *taken)
{
	struct search search = {matches, argument, taken};
	struct weft_keyed *keyed;

	TAILQ_INIT(taken);
	if (!triggers->used)
		return;
	pthread_mutex_lock(&triggers->firing);
	pthread_mutex_lock(&triggers->mutex);
	if (!context)
		weft_multimap_visit(&triggers->by_context, consider, &search);
	keyed = context ? weft_multimap_first(&triggers->by_context,
					      (uintptr_t)context)
			: NULL;
	for (struct weft_keyed *next; keyed && TAILQ_EMPTY(taken);
	     keyed = next) {
		next = weft_multimap_next(keyed);
		consider(keyed, &search);
	}
	pthread_mutex_unlock(&triggers->mutex);
	pthread_mutex_unlock(&triggers->firing);
}

void weft_triggers_forget(struct weft_counter *counter)
{
	struct weft_trigger_queue *queue = counter->triggers;

	for (size_t i = 0; queue && i < weft_count(queue->heaps); i++)
		free(queue->heaps[i].slots);
	free(queue);
}

void weft_triggers_init(struct weft_triggers *triggers,
			struct weft_service *service)
{
	*triggers = (struct weft_triggers){.service = service,
					   .client.serve = serve};
	pthread_mutex_init(&triggers->firing, NULL);
	pthread_mutex_init(&triggers->mutex, NULL);
	TAILQ_INIT(&triggers->ready);
}

void weft_triggers_destroy(struct weft_triggers *triggers)
{
	if (triggers->used)
		weft_service_remove(&triggers->client);
	pthread_mutex_destroy(&triggers->firing);
	pthread_mutex_destroy(&triggers->mutex);
}
