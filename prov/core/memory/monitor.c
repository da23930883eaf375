/*
 * A call that unmaps watched memory waits until our thread has read its event,
 * and may be free(), with the allocator's lock held.  So that thread allocates
 * nothing, and neither does anybody who holds its mutex.
 *
 * Ranges are registered for write protection, which is never turned on: no page
 * fault comes to us.
 *
 * shmat with SHM_REMAP replaces a mapping with no event.  What it leaves is not
 * watched, so pages that turn out not to be watched count as changed.
 */
#include "memory/monitor.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "common/thread.h"
#include "memory/mappings.h"
#include "memory/remap.h"

enum {
	LOG_SIZE = 4096,
	HINTS = 64,
	EVENT_BATCH = 16,
	SETTLE_TRIES = 64,
};

/* Linux 6.13 brought it. */
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* Nothing tells us when a mapping that we do not watch is replaced. */
#define REFUSAL_LIFE WEFT_SECOND

/* What /proc/self/maps said of some mappings, which is slow to read. */
struct hint {
	struct weft_interval range;
	uint64_t refused_at; /* 0 if they are watched */
};

static struct {
	pthread_mutex_t users_mutex;
	size_t users;
	int fd, stop_fd;
	pthread_t thread;
	size_t page;

	pthread_mutex_t mutex; /* guards what follows */
	uint64_t count;
	struct weft_interval log[LOG_SIZE];
	struct hint hints[HINTS];
	size_t next_hint;
} monitor;

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void reset(void)
{
	pthread_mutex_init(&monitor.users_mutex, NULL);
	pthread_mutex_init(&monitor.mutex, NULL);
	monitor.users = 0;
}

static void set_up(void)
{
	reset();
	pthread_atfork(NULL, NULL, reset);
	weft_remap_prepare();
}

/* These two are under the mutex. */

static void record(struct weft_interval range, bool same_mapping)
{
	monitor.log[monitor.count++ % LOG_SIZE] = range;
	for (size_t i = 0; !same_mapping && i < HINTS; i++)
		if (weft_intervals_overlap(monitor.hints[i].range, range))
			monitor.hints[i] = (struct hint){0};
}

static void record_event(const struct uffd_msg *event)
{
	struct weft_interval range = {event->arg.remove.start,
				      event->arg.remove.end};

	if (event->event == UFFD_EVENT_REMAP)
		range = (struct weft_interval){event->arg.remap.from,
					       event->arg.remap.from +
						       event->arg.remap.len};
	record(range, event->event == UFFD_EVENT_REMOVE);
	if (event->event != UFFD_EVENT_REMOVE)
		weft_remap_note(range);
}

static void *run(void *unused)
{
	struct pollfd fds[] = {{.fd = monitor.fd, .events = POLLIN},
			       {.fd = monitor.stop_fd, .events = POLLIN}};
	struct uffd_msg events[EVENT_BATCH];

	while (poll(fds, weft_count(fds), -1) < 0 || !fds[1].revents) {
		ssize_t got;

		/* The read lets the caller go on, and look at the log. */
		pthread_mutex_lock(&monitor.mutex);
		weft_remap_hold();
		got = read(monitor.fd, events, sizeof(events));
		for (ssize_t i = 0; i < got / (ssize_t)sizeof(*events); i++)
			record_event(&events[i]);
		weft_remap_release();
		pthread_mutex_unlock(&monitor.mutex);
	}
	/* Ends the watch, with no lock, before anybody can wait in vain. */
	dup3(monitor.stop_fd, monitor.fd, O_CLOEXEC);
	return NULL;
}

static struct uffdio_range pages_of(struct weft_interval range)
{
	uintptr_t start = range.start & -monitor.page;

	return (struct uffdio_range){
		start, (range.end - start + monitor.page - 1) & -monitor.page};
}

static bool register_pages(struct weft_interval range)
{
	struct uffdio_register request = {.range = pages_of(range),
					  .mode = UFFDIO_REGISTER_MODE_WP};

	return !ioctl(monitor.fd, UFFDIO_REGISTER, &request);
}

/*
 * UFFDIO_CONTINUE does nothing to anonymous memory, but its error tells:
 *
 *  EAGAIN  A call is changing watched memory, and its event is not yet read.
 *  ENOENT  No one watched mapping holds all of the pages.
 *  other   One does.
 */
static int ask_kernel(struct uffdio_range pages)
{
	struct uffdio_continue request = {
		.range = pages, .mode = UFFDIO_CONTINUE_MODE_DONTWAKE};

	for (int i = 0; i < SETTLE_TRIES; i++) {
		if (!ioctl(monitor.fd, UFFDIO_CONTINUE, &request))
			return 0;
		if (errno != EAGAIN)
			return errno == ENOENT ? ENOENT : 0;
		sched_yield();
	}
	return EAGAIN;
}

/* The same, for pages that may lie in several mappings. */
static int ask_in_halves(struct uffdio_range pages)
{
	uint64_t half = pages.len / 2 & -monitor.page;
	int answer = ask_kernel(pages);

	if (answer != ENOENT || !half)
		return answer;
	answer = ask_in_halves((struct uffdio_range){pages.start, half});
	return answer ? answer
		      : ask_in_halves((struct uffdio_range){pages.start + half,
							    pages.len - half});
}

static void record_unseen(struct weft_interval range)
{
	pthread_mutex_lock(&monitor.mutex);
	record(range, false);
	pthread_mutex_unlock(&monitor.mutex);
}

static void release(void)
{
	weft_fd_close(monitor.fd);
	weft_fd_close(monitor.stop_fd);
}

/* An older kernel lacks ask_kernel's call, or write protection. */
static bool kernel_suffices(void)
{
	void *page = mmap(NULL, monitor.page, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct weft_interval range = {(uintptr_t)page, (uintptr_t)page + 1};
	struct uffdio_range pages = pages_of(range);
	bool suffices;

	if (page == MAP_FAILED)
		return false;
	suffices = ask_kernel(pages) == ENOENT && register_pages(range) &&
		   !ask_kernel(pages);
	/* Nobody reads events yet. */
	ioctl(monitor.fd, UFFDIO_UNREGISTER, &pages);
	munmap(page, monitor.page);
	errno = EOPNOTSUPP;
	return suffices;
}

static int start(char *why)
{
	struct uffdio_api api = {.api = UFFD_API,
				 .features = UFFD_FEATURE_EVENT_UNMAP |
					     UFFD_FEATURE_EVENT_REMOVE |
					     UFFD_FEATURE_EVENT_REMAP};
	int ret;

	memset(monitor.hints, 0, sizeof(monitor.hints));
	monitor.page = (size_t)sysconf(_SC_PAGESIZE);
	monitor.stop_fd = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
	monitor.fd = weft_fd_adopt((int)syscall(
		SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));
	if (monitor.stop_fd >= 0 && monitor.fd >= 0 &&
	    !ioctl(monitor.fd, UFFDIO_API, &api) && kernel_suffices() &&
	    !(errno = weft_thread_start(&monitor.thread, run, NULL))) {
		pthread_setname_np(monitor.thread, "weft-monitor");
		return 0;
	}
	ret = weft_explain_errno(why, "use userfaultfd");
	release();
	return ret;
}

/* The kernel refuses advice that it does not know, even for no bytes. */
bool weft_monitor_misses_guard_regions(void)
{
	return !madvise(NULL, 0, MADV_GUARD_INSTALL);
}

int weft_monitor_open(char *why)
{
	int ret;

	pthread_once(&once, set_up);
	pthread_mutex_lock(&monitor.users_mutex);
	ret = monitor.users ? 0 : start(why);
	monitor.users += !ret;
	pthread_mutex_unlock(&monitor.users_mutex);
	return ret;
}

static bool has_children(void)
{
	siginfo_t child;

	return !waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL);
}

/* Registering fails for a mapping that another userfaultfd watches. */
static void unregister_all(void)
{
	struct weft_interval range = {0};
	struct weft_mapping mapping;
	struct weft_lines lines;

	if (!weft_lines_open(&lines, "/proc/thread-self/smaps"))
		return;
	for (const char *line; (line = weft_lines_next(&lines));) {
		struct uffdio_range pages = pages_of(range);

		if (weft_mapping_parse(line, &mapping))
			range = mapping.range;
		else if (!strncmp(line, "VmFlags:", 8) && strstr(line, " uw") &&
			 register_pages(range))
			ioctl(monitor.fd, UFFDIO_UNREGISTER, &pages);
	}
	weft_lines_close(&lines);
}

void weft_monitor_close(void)
{
	pthread_mutex_lock(&monitor.users_mutex);
	if (!--monitor.users) {
		/* A child that ran no fork handler keeps the userfaultfd open,
		 * and munmap would wait for a reader until that child ends. */
		if (has_children())
			unregister_all();
		eventfd_write(monitor.stop_fd, 1);
		pthread_join(monitor.thread, NULL);
		release();
	}
	pthread_mutex_unlock(&monitor.users_mutex);
}

/* Takes what follows the addresses on a line of /proc/self/maps.  The pages of
 * a file or of shared memory can be dropped from elsewhere, with no event. */
static bool is_private_and_anonymous(const char *line)
{
	char rights[5], inode[24];
	int name = 0;

	return sscanf(line, "%4s %*s %*s %23s %n", rights, inode, &name) == 2 &&
	       rights[3] == 'p' &&
	       (!strcmp(inode, "0") ||
		!strcmp(line + name, "/anon_hugepage (deleted)\n"));
}

/* Widens the range to whole mappings, and returns whether they suit us.  If
 * not, it becomes the mapping that does not. */
static bool widen(struct weft_interval *range)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t reached = range->start, end = range->end;
	char *line = NULL, *rest;
	size_t size = 0;

	while (maps && reached < end && getline(&line, &size, maps) > 0) {
		struct weft_interval mapping = {strtoull(line, &rest, 16), 0};

		mapping.end = strtoull(rest + 1, &rest, 16);
		if (mapping.end <= reached)
			continue;
		if (mapping.start > reached)
			break;
		if (!is_private_and_anonymous(rest)) {
			*range = mapping;
			break;
		}
		if (ask_kernel(pages_of(mapping)))
			record_unseen(mapping);
		range->start = weft_min(range->start, mapping.start);
		range->end = reached = mapping.end;
	}
	free(line);
	if (maps)
		fclose(maps);
	return reached >= end;
}

static bool find_hint(struct weft_interval range, bool *watched)
{
	uint64_t now = weft_now();
	bool found = false;

	pthread_mutex_lock(&monitor.mutex);
	for (size_t i = 0; i < HINTS && !found; i++) {
		const struct hint *hint = &monitor.hints[i];

		*watched = !hint->refused_at;
		found = *watched
				? weft_interval_covers(hint->range, range)
				: weft_intervals_overlap(hint->range, range) &&
					  now < hint->refused_at + REFUSAL_LIFE;
	}
	pthread_mutex_unlock(&monitor.mutex);
	return found;
}

/* Watching part of a mapping would split it, and mremap refuses the pieces.
 * The kernel also refuses part of a huge page. */
bool weft_monitor_watch(struct weft_interval range)
{
	struct weft_interval whole = range;
	bool watched;

	/* A hint can be out of date, so the kernel has the last word. */
	if (find_hint(range, &watched) &&
	    (!watched || !ask_in_halves(pages_of(range))))
		return watched;
	watched = widen(&whole) && register_pages(whole);
	pthread_mutex_lock(&monitor.mutex);
	monitor.hints[monitor.next_hint++ % HINTS] =
		(struct hint){whole, watched ? 0 : weft_now()};
	pthread_mutex_unlock(&monitor.mutex);
	return watched;
}

/* The kernel takes files of tmpfs and hugetlbfs, and has no zero page for the
 * latter. */
bool weft_monitor_watch_tmpfs(struct weft_interval mappings)
{
	struct uffdio_register request = {.range = pages_of(mappings),
					  .mode = UFFDIO_REGISTER_MODE_WP};

	return !ioctl(monitor.fd, UFFDIO_REGISTER, &request) &&
	       request.ioctls & UINT64_C(1) << _UFFDIO_ZEROPAGE;
}

bool weft_monitor_settle(void)
{
	bool running;

	pthread_once(&once, set_up);
	pthread_mutex_lock(&monitor.users_mutex);
	running = monitor.users;
	weft_monitor_count();
	pthread_mutex_unlock(&monitor.users_mutex);
	return running;
}

uint64_t weft_monitor_count(void)
{
	uint64_t count;

	pthread_mutex_lock(&monitor.mutex);
	count = monitor.count;
	pthread_mutex_unlock(&monitor.mutex);
	return count;
}

bool weft_monitor_catch_up(struct weft_interval range)
{
	int answer = ask_in_halves(pages_of(range));

	if (answer == ENOENT)
		record_unseen(range);
	return answer != EAGAIN;
}

bool weft_monitor_change(uint64_t number, struct weft_interval *range)
{
	bool kept;

	pthread_mutex_lock(&monitor.mutex);
	kept = monitor.count - number <= LOG_SIZE;
	*range = monitor.log[number % LOG_SIZE];
	pthread_mutex_unlock(&monitor.mutex);
	return kept;
}
