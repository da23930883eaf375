/* fi_eq(3).  A queue grows instead of overrunning. */
#include <inttypes.h>
#include <pthread.h>

#include "base/log.h"
#include "base/waiter.h"
#include "ep/progress.h"
#include "fabric/absent.h"
#include "fabric/provider.h"

struct event {
	STAILQ_ENTRY(event) link;
	uint32_t type;
	struct fi_eq_err_entry error;
	const struct fid *about; /* a connection, passive endpoint or group */
	struct fi_info *info;	 /* FI_CONNREQ's, until it has been read */
	size_t least;		 /* the fewest bytes that a reader must take */
	size_t size;
	_Alignas(void *) char data[]; /* the entry, or an error's err_data and a
					 terminator */
};

STAILQ_HEAD(events, event);

struct weft_eq {
	struct fid_eq fid;
	struct weft_fabric *fabric;
	atomic_uint users;
	struct weft_waiter waiter;

	pthread_mutex_t
		polling; /* guards `polled`, and comes before their locks */
	LIST_HEAD(, weft_ep) polled;
	atomic_bool polls; /* that has been used */

	/* guards the rest, and the waiter's descriptor */
	pthread_mutex_t mutex;
	struct events events, errors;
	struct event *lent; /* the error whose data the application may hold */
};

static struct weft_eq *eq_of(struct fid *fid)
{
	return weft_container(fid, struct weft_eq, fid.fid);
}

static bool is_empty(const struct weft_eq *eq)
{
	return STAILQ_EMPTY(&eq->events) && STAILQ_EMPTY(&eq->errors);
}

static struct event *event_new(const void *data, size_t size)
{
	struct event *event = size < PTRDIFF_MAX
				      ? calloc(1, sizeof(*event) + size + 1)
				      : NULL;

	if (event && size) {
		event->size = event->least = size;
		if (data)
			memcpy(event->data, data, size);
	}
	return event;
}

static void event_free(struct event *event)
{
	fi_freeinfo(event->info);
	free(event);
}

static void push(struct weft_eq *eq, struct events *list, struct event *event)
{
	pthread_mutex_lock(&eq->mutex);
	STAILQ_INSERT_TAIL(list, event, link);
	weft_waiter_wake(&eq->waiter);
	pthread_mutex_unlock(&eq->mutex);
}

/* The mutex is held. */
static struct event *pop(struct weft_eq *eq, struct events *list)
{
	struct event *event = STAILQ_FIRST(list);

	STAILQ_REMOVE_HEAD(list, link);
	if (is_empty(eq))
		weft_waiter_clear(&eq->waiter);
	return event;
}

static int post(struct weft_eq *eq, uint32_t type, struct fid *about,
		const void *data, size_t size)
{
	struct event *event = event_new(data, size);

	if (!event)
		return -FI_ENOMEM;
	event->type = type;
	event->about = about;
	push(eq, &eq->events, event);
	return 0;
}

int weft_eq_post(struct weft_eq *eq, uint32_t event,
		 const struct fi_eq_entry *entry)
{
	return post(eq, event, NULL, entry, sizeof(*entry));
}

int weft_eq_post_error(struct weft_eq *eq, const struct fi_eq_err_entry *entry)
{
	struct event *event = event_new(
		entry->err_data, entry->err_data ? entry->err_data_size : 0);

	if (!event)
		return -FI_ENOMEM;
	event->error = *entry;
	event->about = entry->fid;
	push(eq, &eq->errors, event);
	return 0;
}

/* Private data that does not fit the reader's buffer is cut off. */
int weft_eq_post_cm(struct weft_eq *eq, uint32_t type, struct fid *fid,
		    struct fi_info *info, const void *data, size_t size)
{
	const struct fi_eq_cm_entry entry = {fid, info};
	struct event *event = event_new(NULL, sizeof(entry) + size);

	if (!event)
		return -FI_ENOMEM;
	memcpy(event->data, &entry, sizeof(entry));
	if (size)
		memcpy(event->data + sizeof(entry), data, size);
	event->type = type;
	event->about = fid;
	event->info = info;
	event->least = sizeof(entry);
	push(eq, &eq->events, event);
	return 0;
}

/* Only a positive prov_errno comes with a text, as in a completion queue. */
int weft_eq_post_event(struct weft_eq *eq, const struct weft_event *event)
{
	const char *text = event->text;

	if (event->status)
		return weft_eq_post_error(
			eq,
			&(struct fi_eq_err_entry){
				.fid = event->fid,
				.context = event->context,
				.err = -event->status,
				.prov_errno =
					text ? -event->status : event->status,
				.err_data = (void *)(text ? text : event->data),
				.err_data_size =
					text ? strlen(text) + 1 : event->size});
	if (event->type == FI_JOIN_COMPLETE)
		return post(
			eq, event->type, event->fid,
			&(struct fi_eq_entry){event->fid, event->context, 0},
			sizeof(struct fi_eq_entry));
	return weft_eq_post_cm(eq, event->type, event->fid, NULL, event->data,
			       event->size);
}

static void drop_about(struct events *list, const struct fid *fid)
{
	struct events kept = STAILQ_HEAD_INITIALIZER(kept);
	struct event *event;

	while ((event = STAILQ_FIRST(list))) {
		STAILQ_REMOVE_HEAD(list, link);
		if (event->about == fid)
			event_free(event);
		else
			STAILQ_INSERT_TAIL(&kept, event, link);
	}
	STAILQ_CONCAT(list, &kept);
}

void weft_eq_forget(struct weft_eq *eq, const struct fid *fid)
{
	if (!eq)
		return;
	pthread_mutex_lock(&eq->mutex);
	drop_about(&eq->events, fid);
	drop_about(&eq->errors, fid);
	if (is_empty(eq))
		weft_waiter_clear(&eq->waiter);
	pthread_mutex_unlock(&eq->mutex);
}

void weft_eq_add_polled(struct weft_eq *eq, struct weft_ep *ep)
{
	pthread_mutex_lock(&eq->polling);
	LIST_INSERT_HEAD(&eq->polled, ep, eq_link);
	eq->polls = true;
	pthread_mutex_unlock(&eq->polling);
	/* A reader that sleeps must begin to poll. */
	pthread_mutex_lock(&eq->mutex);
	weft_waiter_wake(&eq->waiter);
	if (is_empty(eq))
		weft_waiter_clear(&eq->waiter);
	pthread_mutex_unlock(&eq->mutex);
}

void weft_eq_remove_polled(struct weft_eq *eq, struct weft_ep *ep)
{
	if (!ep->eq_polls)
		return;
	pthread_mutex_lock(&eq->polling);
	LIST_REMOVE(ep, eq_link);
	pthread_mutex_unlock(&eq->polling);
}

/* Returns whether any endpoint still relies on this. */
static bool poll_eps(struct weft_eq *eq)
{
	struct weft_ep *ep;
	bool manual = false;

	if (!eq->polls)
		return false;
	pthread_mutex_lock(&eq->polling);
	LIST_FOREACH(ep, &eq->polled, eq_link) {
		weft_lock_seize(&ep->lock);
		weft_progress_for_event(ep);
		manual |= !!(ep->work & WEFT_WORK_MANUAL);
		weft_lock_release(&ep->lock);
	}
	pthread_mutex_unlock(&eq->polling);
	return manual;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *data,
			size_t size, uint64_t flags)
{
	struct weft_eq *eq = eq_of(&fid->fid);
	int ret;

	if (size && !data)
		return -FI_EINVAL;
	ret = post(eq, type, NULL, data, size);
	return ret ? ret : (ssize_t)size;
}

/* The mutex is held. */
static ssize_t take(struct weft_eq *eq, uint32_t *type, void *data, size_t size,
		    uint64_t flags)
{
	struct event *event = STAILQ_FIRST(&eq->events);

	if (!STAILQ_EMPTY(&eq->errors))
		return -FI_EAVAIL;
	if (!event)
		return -FI_EAGAIN;
	if (size < event->least)
		return -FI_ETOOSMALL;
	size = weft_min(size, event->size);
	if (type)
		*type = event->type;
	if (size)
		memcpy(data, event->data, size);
	if (!(flags & FI_PEEK))
		free(pop(eq, &eq->events));
	return (ssize_t)size;
}

static ssize_t read_event(struct weft_eq *eq, uint32_t *type, void *data,
			  size_t size, uint64_t flags)
{
	ssize_t ret;

	if (size && !data)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->mutex);
	ret = take(eq, type, data, size, flags);
	pthread_mutex_unlock(&eq->mutex);
	return ret;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *data,
		       size_t size, uint64_t flags)
{
	poll_eps(eq_of(&fid->fid));
	return read_event(eq_of(&fid->fid), type, data, size, flags);
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *data,
			size_t size, int timeout, uint64_t flags)
{
	struct weft_eq *eq = eq_of(&fid->fid);
	uint64_t deadline = weft_deadline(timeout);
	bool interrupted = false;

	if (eq->waiter.kind == FI_WAIT_NONE) {
		weft_warn("fi_eq_sread needs a queue with a wait object");
		return -FI_EINVAL;
	}
	for (;;) {
		uint32_t ticket = weft_waiter_ticket(&eq->waiter);
		bool manual = poll_eps(eq);
		ssize_t ret = read_event(eq, type, data, size, flags);

		if (ret != -FI_EAGAIN || interrupted || weft_now() >= deadline)
			return ret;
		interrupted = weft_waiter_sleep(
			&eq->waiter, ticket,
			manual ? weft_min(deadline, weft_now() + WEFT_MS)
			       : deadline);
	}
}

static void copy_error(const struct weft_eq *eq, struct event *event,
		       struct fi_eq_err_entry *entry)
{
	/* Before API 1.5 the structure ended at err_data. */
	bool sized =
		FI_VERSION_GE(eq->fabric->fid.api_version, FI_VERSION(1, 5));
	size_t room = sized && entry->err_data ? entry->err_data_size : 0;
	size_t size = room ? weft_min(room, event->size) : event->size;

	memcpy(entry, &event->error,
	       offsetof(struct fi_eq_err_entry, err_data));
	if (room) {
		/* A text stays one when it is cut short or empty. */
		memcpy(entry->err_data, event->data, size);
		if (room != event->size && event->error.prov_errno >= 0)
			((char *)entry->err_data)[weft_min(size, room - 1)] = 0;
	} else {
		entry->err_data = size ? event->data : NULL;
	}
	if (sized)
		entry->err_data_size = size;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry,
			  uint64_t flags)
{
	struct weft_eq *eq = eq_of(&fid->fid);
	struct event *event;

	if (!entry)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->mutex);
	event = STAILQ_FIRST(&eq->errors);
	if (event) {
		copy_error(eq, event, entry);
		if (!(flags & FI_PEEK)) {
			free(eq->lent);
			eq->lent = pop(eq, &eq->errors);
		}
	}
	pthread_mutex_unlock(&eq->mutex);
	return event ? (ssize_t)sizeof(*entry) : -FI_EAGAIN;
}

static const char *eq_strerror(struct fid_eq *fid, int code, const void *data,
			       char *text, size_t size)
{
	const char *cause = data;

	if (!cause || code < 0 || !*cause)
		cause = fi_strerror(abs(code));
	if (!text || !size)
		return cause;
	snprintf(text, size, "%s", cause);
	return text;
}

int weft_eq_trywait(struct fid *fid)
{
	struct weft_eq *eq = eq_of(fid);
	bool empty;

	if (!weft_waiter_is_native(&eq->waiter)) {
		weft_warn("fi_trywait needs an event queue with FI_WAIT_FD or "
			  "FI_WAIT_MUTEX_COND");
		return -FI_EINVAL;
	}
	/* The descriptor would not tell of what only a poll finds. */
	if (poll_eps(eq))
		return -FI_EAGAIN;
	pthread_mutex_lock(&eq->mutex);
	empty = is_empty(eq);
	pthread_mutex_unlock(&eq->mutex);
	return empty ? 0 : -FI_EAGAIN;
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	return weft_waiter_control(&eq_of(fid)->waiter, command, argument);
}

static int eq_close(struct fid *fid)
{
	struct weft_eq *eq = eq_of(fid);

	if (atomic_load(&eq->users)) {
		weft_warn("cannot close an event queue that is still bound");
		return -FI_EBUSY;
	}
	STAILQ_CONCAT(&eq->events, &eq->errors);
	while (!STAILQ_EMPTY(&eq->events))
		event_free(pop(eq, &eq->events));
	free(eq->lent);
	pthread_mutex_destroy(&eq->polling);
	weft_waiter_destroy(&eq->waiter);
	pthread_mutex_destroy(&eq->mutex);
	atomic_fetch_sub(&eq->fabric->users, 1);
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = eq_close,
	.bind = weft_absent_bind,
	.control = eq_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

struct weft_eq *weft_eq_hold(struct fid *fid)
{
	if (!fid || fid->ops != &eq_fid_ops)
		return NULL;
	atomic_fetch_add(&eq_of(fid)->users, 1);
	return eq_of(fid);
}

struct fid *weft_eq_fid(struct weft_eq *eq)
{
	return &eq->fid.fid;
}

void weft_eq_drop(struct weft_eq *eq)
{
	if (eq)
		atomic_fetch_sub(&eq->users, 1);
}

int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		 struct fid_eq **eq, void *context)
{
	struct weft_eq *queue;
	int ret;

	if (!attr || !eq)
		return -FI_EINVAL;
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY)) {
		weft_warn("event queue flags are 0x%" PRIx64
			  ", and only FI_WRITE and FI_AFFINITY exist",
			  attr->flags);
		return -FI_EINVAL;
	}
	queue = calloc(1, sizeof(*queue));
	if (!queue)
		return -FI_ENOMEM;
	ret = weft_waiter_init(&queue->waiter, attr->wait_obj);
	if (ret) {
		free(queue);
		return ret;
	}
	queue->fid = (struct fid_eq){.fid = {.fclass = FI_CLASS_EQ,
					     .context = context,
					     .ops = &eq_fid_ops},
				     .ops = &eq_ops};
	queue->fabric = weft_container(fabric, struct weft_fabric, fid);
	pthread_mutex_init(&queue->mutex, NULL);
	pthread_mutex_init(&queue->polling, NULL);
	STAILQ_INIT(&queue->events);
	STAILQ_INIT(&queue->errors);
	atomic_fetch_add(&queue->fabric->users, 1);
	*eq = &queue->fid;
	return 0;
}
