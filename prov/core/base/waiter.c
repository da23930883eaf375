#include "base/waiter.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "common/thread.h"

/*
 * The application holds this mutex while it calls us, and we wake with our own
 * locks held.  So a thread that holds nothing passes each wake-up on.
 */
struct weft_relay {
	pthread_mutex_t mutex;
	pthread_cond_t cond;
	pthread_t thread;
	atomic_bool stopping;
};

static void *relay_wakeups(void *argument)
{
	struct weft_waiter *waiter = argument;
	struct weft_relay *relay = waiter->relay;

	for (uint32_t ticket = 0; !relay->stopping;) {
		weft_waiter_sleep(waiter, ticket, WEFT_NEVER);
		ticket = weft_waiter_ticket(waiter);
		if (relay->stopping)
			break;
		pthread_mutex_lock(&relay->mutex);
		pthread_cond_broadcast(&relay->cond);
		pthread_mutex_unlock(&relay->mutex);
	}
	return NULL;
}

static int start_relay(struct weft_waiter *waiter)
{
	struct weft_relay *relay = malloc(sizeof(*relay));
	int error;

	if (!relay)
		return -FI_ENOMEM;
	*relay = (struct weft_relay){PTHREAD_MUTEX_INITIALIZER,
				     .cond = PTHREAD_COND_INITIALIZER};
	waiter->relay = relay;
	error = weft_thread_start(&relay->thread, relay_wakeups, waiter);
	if (error) {
		weft_warn("cannot start a thread for FI_WAIT_MUTEX_COND: %s",
			  fi_strerror(error));
		waiter->relay = NULL;
		free(relay);
	}
	return -error;
}

int weft_waiter_init(struct weft_waiter *waiter, enum fi_wait_obj kind)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	atomic_init(&waiter->wakeups, 0);
	waiter->kind = kind;
	waiter->fd = -1;
	waiter->relay = NULL;
	if (kind == FI_WAIT_MUTEX_COND)
		return start_relay(waiter);
	if (kind == FI_WAIT_NONE || kind == FI_WAIT_YIELD)
		return 0;
	if (kind != FI_WAIT_UNSPEC && kind != FI_WAIT_FD) {
		weft_warn("wait object %d is not offered: use FI_WAIT_FD, "
			  "FI_WAIT_UNSPEC, FI_WAIT_MUTEX_COND, FI_WAIT_YIELD "
			  "or FI_WAIT_NONE",
			  kind);
		return -FI_ENOSYS;
	}
	waiter->kind = FI_WAIT_FD;
	waiter->fd = weft_fd_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (waiter->fd >= 0)
		return 0;
	ret = weft_explain_errno(why, "make a wait descriptor");
	weft_warn("%s", why);
	return ret;
}

void weft_waiter_destroy(struct weft_waiter *waiter)
{
	weft_fd_close(waiter->fd);
	if (!waiter->relay)
		return;
	waiter->relay->stopping = true;
	waiter->fd = -1;
	weft_waiter_wake(waiter);
	pthread_join(waiter->relay->thread, NULL);
	free(waiter->relay);
}

int weft_waiter_control(const struct weft_waiter *waiter, int command,
			void *argument)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!argument)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = waiter->kind;
	else if (waiter->relay)
		*(struct fi_mutex_cond *)argument = (struct fi_mutex_cond){
			&waiter->relay->mutex, &waiter->relay->cond};
	else if (waiter->fd >= 0)
		*(int *)argument = waiter->fd;
	else
		return -FI_ENODATA;
	return 0;
}

/* Without a time limit, SA_RESTART would hide a signal. */
bool weft_waiter_sleep(struct weft_waiter *waiter, uint32_t ticket,
		       uint64_t deadline)
{
	struct timespec until = {
		.tv_sec = (time_t)weft_min(deadline / WEFT_SECOND, INT32_MAX),
		.tv_nsec = (long)(deadline % WEFT_SECOND)};

	return syscall(SYS_futex, &waiter->wakeups, FUTEX_WAIT_BITSET_PRIVATE,
		       ticket, &until, NULL, FUTEX_BITSET_MATCH_ANY) &&
	       errno == EINTR;
}

void weft_waiter_wake(struct weft_waiter *waiter)
{
	atomic_fetch_add(&waiter->wakeups, 1);
	if (waiter->fd >= 0)
		eventfd_write(waiter->fd, 1);
	syscall(SYS_futex, &waiter->wakeups, FUTEX_WAKE_PRIVATE, INT_MAX, NULL,
		NULL, 0);
}

void weft_waiter_clear(struct weft_waiter *waiter)
{
	eventfd_t count;

	if (waiter->fd >= 0)
		eventfd_read(waiter->fd, &count);
}
