#include "rma/rkey_file.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "ep/registration.h"
#include "memory/backing.h"

/* However many regions come and go, looking for their files takes no more than
 * a part of the process's time, after a first burst. */
#define TIME_SHARE 16
#define BURST (100 * WEFT_MS)
/* What a peer spends on mapping a file is counted too. */
#define PEER_COST (100 * WEFT_US)

/* When the time that has been spent will have been earned. */
static _Atomic uint64_t paid_until;

static uint64_t thread_time(void)
{
	struct timespec now = {0};

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * WEFT_SECOND + (uint64_t)now.tv_nsec;
}

static void charge(uint64_t time)
{
	paid_until = weft_max(paid_until, weft_now()) + time * TIME_SHARE;
}

int weft_protection_for(uint64_t rights)
{
	return PROT_READ | (rights & FI_REMOTE_WRITE ? PROT_WRITE : 0);
}

/* The file holds more than the region, so it is not for other users. */
static bool may_share_files(const struct weft_peer *peer)
{
	struct ucred other;
	socklen_t size = sizeof(other);

	return peer->ep->domain->settings.sharing != WEFT_SHARE_NONE &&
	       (!peer->sock || (!getsockopt(peer->sock->fd, SOL_SOCKET,
					    SO_PEERCRED, &other, &size) &&
				other.uid == geteuid()));
}

static bool find(const struct weft_mr *mr, struct weft_backing *backing)
{
	return weft_backing_find(weft_buffer_interval(&mr->memory),
				 weft_protection_for(mr->bounds.rights),
				 backing);
}

int weft_rkey_file_consider(const struct weft_peer *peer, struct weft_mr *mr)
{
	struct weft_backing backing;
	uint64_t start;

	if (mr->fileless || mr->dmabuf >= 0)
		return -FI_EOPNOTSUPP;
	if (paid_until > weft_now() + BURST * TIME_SHARE)
		return -FI_EAGAIN;
	if (!may_share_files(peer))
		return -FI_EOPNOTSUPP;
	start = thread_time();
	mr->fileless = !find(mr, &backing) ||
		       !weft_registrar_monitor(&mr->domain->registrar);
	charge(thread_time() - start);
	return mr->fileless ? -FI_EOPNOTSUPP : 0;
}

/* Any change from the first step on reaches the gate.  One that came before
 * the monitor watched shows in the second look. */
static bool watch(struct weft_mr *mr, struct weft_gate *gate,
		  struct weft_backing *backing)
{
	struct weft_backing again;

	if (!weft_remap_watch(&mr->watch, weft_buffer_interval(&mr->memory),
			      gate) ||
	    !find(mr, backing))
		return false;
	if (!weft_monitor_watch_tmpfs(backing->whole)) {
		weft_inform("peers do not map a region of %s: it is not in "
			    "tmpfs, or userfaultfd cannot watch it",
			    backing->first.name);
		mr->fileless = true;
		return false;
	}
	return find(mr, &again) && again.offset == backing->offset &&
	       weft_file_id_equal(again.first.file, backing->first.file);
}

int weft_rkey_file_offer(struct weft_mr *mr, struct weft_gate *gate,
			 struct weft_extent *extent)
{
	uint64_t start = thread_time();
	struct weft_backing backing;
	int fd = -1;

	if (watch(mr, gate, &backing)) {
		*extent = (struct weft_extent){.file = backing.first.file,
					       .offset = backing.offset};
		fd = weft_backing_open(&backing);
		/* A peer that maps the file itself needs only its name. */
		if (fd < 0)
			fd = weft_shared_create(0);
	}
	charge(thread_time() - start + PEER_COST);
	return fd;
}

static struct weft_peer_file *hold_known(struct weft_ep *ep,
					 const struct weft_extent *extent)
{
	struct weft_keyed *keyed =
		weft_multimap_first(&ep->rma.mappings, extent->file.inode);

	for (; keyed; keyed = weft_multimap_next(keyed)) {
		struct weft_peer_file *file =
			weft_container(keyed, struct weft_peer_file, keyed);

		if (weft_window_find(&file->window, extent)) {
			file->users++;
			return file;
		}
	}
	return NULL;
}

/* Takes over the window. */
static struct weft_peer_file *add(struct weft_ep *ep,
				  const struct weft_window *window)
{
	struct weft_peer_file *file = calloc(1, sizeof(*file));

	if (!file) {
		weft_window_close(window);
		return NULL;
	}
	file->window = *window;
	file->users = 1;
	weft_multimap_add(&ep->rma.mappings, &file->keyed,
			  window->extent.file.inode);
	return file;
}

void weft_peer_file_put(struct weft_ep *ep, struct weft_peer_file *file)
{
	if (!file || --file->users)
		return;
	weft_multimap_remove(&ep->rma.mappings, &file->keyed);
	weft_window_close(&file->window);
	free(file);
}

/* A segment is mapped whole: a mapping for each region could use up the
 * process's vm.max_map_count. */
struct weft_peer_file *weft_peer_file_of_heap(struct weft_ep *ep, int fd,
					      struct weft_extent *extent)
{
	struct weft_window window = {0};
	struct weft_peer_file *file;
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	extent->file = (struct weft_file_id){status.st_dev, status.st_ino};
	file = hold_known(ep, extent);
	window.extent =
		(struct weft_extent){extent->file, 0, (uint64_t)status.st_size,
				     PROT_READ | PROT_WRITE};
	if (file)
		return file;
	window.base = weft_shared_map(fd, 0, window.extent.length, NULL);
	return window.base ? add(ep, &window) : NULL;
}

struct weft_peer_file *weft_peer_file_of_offer(struct weft_peer *peer, int fd,
					       const struct weft_extent *extent)
{
	struct weft_ep *ep = peer->ep;
	struct weft_peer_file *file;
	const char *failure = NULL;
	struct weft_window window;

	if (!extent->length || !may_share_files(peer))
		return NULL;
	file = hold_known(ep, extent);
	if (!file)
		failure = weft_window_open(&window, extent, fd,
					   ep->domain->settings.sharing >=
						   WEFT_SHARE_FILES);
	if (!file && !failure)
		file = add(ep, &window);
	if (file && !weft_window_fill(&file->window, extent)) {
		failure = "its file lacks pages for it";
		weft_peer_file_put(ep, file);
		file = NULL;
	}
	if (failure)
		weft_inform("a peer's region is not mapped: %s", failure);
	return file;
}
