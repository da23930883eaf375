/*
 * Attachments may not overlap, and Open MPI loses track of two that share a
 * page.  So they are disjoint runs of whole pages, and an exposure uses those
 * that exist and attaches the gaps:
 *
 *	exposures	[ a         ]
 *			        [ b              ]
 *	attachments	[ a, b      ][ b         ]
 */
#include "window.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

struct attachment {
	char *start, *end;
	unsigned int users;
	LIST_ENTRY(attachment) link;
};

struct weft_memory {
	char *start, *end; /* whole pages */
	unsigned int count;
	struct attachment *pieces[KEY_PIECES];
	LIST_ENTRY(weft_memory) link;
};

MPI_Win window;

static LIST_HEAD(, attachment) attachments;
static LIST_HEAD(, weft_memory) exposures;
static uint64_t attachment_count;
static size_t page_size;
static _Atomic uint64_t *anchor;

static int window_prepare(char *why)
{
	const size_t size = ANCHOR_WORDS * sizeof(*anchor);
	int code;

	MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
	anchor = aligned_alloc(page_size, size);
	if (!anchor)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	memset((void *)anchor, 0, size);
	code = MPI_Win_attach(window, (void *)anchor, (MPI_Aint)size);
	if (code)
		return explain_mpi(why, "MPI_Win_attach", code);
	code = MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
	return code ? explain_mpi(why, "MPI_Win_lock_all", code) : 0;
}

/* A window that only some ranks have cannot be freed, so it is left. */
static int window_create(char *why)
{
	int code = MPI_Win_create_dynamic(MPI_INFO_NULL, world.bodies, &window);
	int status = code ? explain_mpi(why, "MPI_Win_create_dynamic", code)
			  : window_prepare(why);
	int worst = status;

	code = MPI_Allreduce(&status, &worst, 1, MPI_INT, MPI_MIN,
			     world.bodies);
	if (!status && (code || worst))
		return weft_explain(why, -FI_EIO,
				    "another rank could not make it");
	return status;
}

bool window_open(bool wanted)
{
	char why[WEFT_REASON_SIZE] =
		"FI_WEFT_MPI_WINDOW is off on some rank, or "
		"FI_WEFT_MPI_MIXED_ATOMICS differs between ranks";

	page_size = sysconf(_SC_PAGESIZE);
	if (wanted && !window_create(why))
		return true;
	host->log(WEFT_LOG_WARN,
		  "no MPI window, so frames carry RMA and atomics: %s", why);
	return false;
}

void window_close(void)
{
	struct attachment *attachment;

	if (!world.settings.window)
		return;
	MPI_Win_unlock_all(window);
	MPI_Barrier(world.bodies);
	LIST_FOREACH(attachment, &attachments, link)
		MPI_Win_detach(window, attachment->start);
	MPI_Win_detach(window, (void *)anchor);
	MPI_Win_free(&window);
	free((void *)anchor);
	anchor = NULL;
}

void window_shut_out(uint64_t serial)
{
	if (anchor)
		anchor[serial % ANCHOR_WORDS] = serial;
}

static int attach(char *start, char *end, struct attachment **result, char *why)
{
	struct attachment *attachment;
	int code;

	if (attachment_count >= world.settings.attachments)
		return weft_explain(why, -FI_ENOSPC,
				    "the MPI window is full at %lu ranges "
				    "(FI_WEFT_MPI_ATTACHMENTS)",
				    (unsigned long)attachment_count);
	attachment = malloc(sizeof(*attachment));
	if (!attachment)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	code = MPI_Win_attach(window, start, end - start);
	if (code) {
		free(attachment);
		return explain_mpi(why, "MPI_Win_attach", code);
	}
	*attachment = (struct attachment){.start = start, .end = end};
	LIST_INSERT_HEAD(&attachments, attachment, link);
	attachment_count++;
	*result = attachment;
	return 0;
}

static void release_pieces(struct weft_memory *memory)
{
	for (unsigned int i = 0; i < memory->count; i++) {
		struct attachment *attachment = memory->pieces[i];

		if (--attachment->users)
			continue;
		if (world.active)
			MPI_Win_detach(window, attachment->start);
		LIST_REMOVE(attachment, link);
		attachment_count--;
		free(attachment);
	}
}

/* Pages that no exposure holds may have been mapped anew, while a NIC still
 * has the old ones pinned. */
static bool still_exposed(const char *start, const char *end)
{
	struct weft_memory *memory;

	LIST_FOREACH(memory, &exposures, link)
		if (memory->start <= start && end <= memory->end)
			return true;
	return false;
}

/* Finds or makes the attachment that holds `start`. */
static int find_piece(char *start, char *end, struct attachment **piece,
		      char *why)
{
	struct attachment *found;
	char *gap_end = end;

	LIST_FOREACH(found, &attachments, link) {
		if (found->start <= start && start < found->end)
			break;
		if (start < found->start && found->start < gap_end)
			gap_end = found->start;
	}
	if (!found)
		return attach(start, gap_end, piece, why);
	if (!still_exposed(start, found->end < end ? found->end : end))
		return weft_explain(
			why, -FI_EBUSY,
			"it overlaps a closed range that is still attached to "
			"the MPI window for another region");
	*piece = found;
	return 0;
}

static int cover(struct weft_memory *memory, char *why)
{
	if (!world.active || !world.settings.window)
		return weft_explain(why, -FI_ENOSYS, "there is no MPI window");
	for (char *at = memory->start; at < memory->end;) {
		struct attachment *piece = NULL;
		int status;

		if (memory->count == KEY_PIECES)
			return weft_explain(
				why, -FI_ENOSPC,
				"it overlaps too many ranges of the MPI "
				"window");
		status = find_piece(at, memory->end, &piece, why);
		if (!piece)
			return status;
		piece->users++;
		memory->pieces[memory->count++] = piece;
		at = piece->end;
	}
	return 0;
}

static size_t packed_size(uint64_t count)
{
	return offsetof(struct weft_key, ends) + count * sizeof(uint64_t);
}

static void pack(const struct weft_memory *memory,
		 struct weft_packed_key *packed)
{
	struct weft_key key = {.anchor = (uintptr_t)anchor,
			       .count = memory->count};

	for (unsigned int i = 0; i < memory->count; i++)
		key.ends[i] = (uintptr_t)memory->pieces[i]->end;
	packed->length = packed_size(key.count);
	memcpy(packed->data, &key, packed->length);
}

int window_expose(struct weft_iface *iface, void *base, size_t length,
		  unsigned int access, struct weft_memory **memory,
		  struct weft_packed_key *packed, char *why)
{
	size_t lead = (uintptr_t)base % page_size;
	struct weft_memory *made;
	int status;

	/* MPICH registers all of memory for its own dynamic windows. */
	if ((uintptr_t)base < page_size || !length || length > PTRDIFF_MAX / 2)
		return weft_explain(why, -FI_EINVAL,
				    "MPI cannot attach %zu bytes at %p", length,
				    base);
	made = calloc(1, sizeof(*made));
	if (!made)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	made->start = (char *)base - lead;
	made->end = made->start +
		    (lead + length + page_size - 1) / page_size * page_size;

	world_lock();
	status = cover(made, why);
	if (status) {
		release_pieces(made);
		free(made);
	} else {
		LIST_INSERT_HEAD(&exposures, made, link);
		pack(made, packed);
		*memory = made;
	}
	world_unlock();
	return status;
}

void window_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	world_lock();
	LIST_REMOVE(memory, link);
	release_pieces(memory);
	world_unlock();
	free(memory);
}

int window_unpack(struct weft_conn *conn, const void *packed, size_t length,
		  struct weft_key **key)
{
	struct weft_key copy = {0};

	if (!world.settings.window || length > sizeof(copy))
		return -FI_EINVAL;
	memcpy(&copy, packed, length);
	if (copy.count > KEY_PIECES || length != packed_size(copy.count))
		return -FI_EINVAL;
	*key = malloc(sizeof(copy));
	if (!*key)
		return -FI_ENOMEM;
	**key = copy;
	return 0;
}

void window_release(struct weft_iface *iface, struct weft_key *key)
{
	free(key);
}
