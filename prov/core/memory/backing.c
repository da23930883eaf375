#include "memory/backing.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fork.h"

bool weft_backing_find(struct weft_interval range, int protection,
		       struct weft_backing *backing)
{
	const struct weft_mapping *first = &backing->first;
	struct weft_mapping next;

	/* A file system in memory has no block device. */
	if (!weft_mapping_at(range.start, &backing->first) ||
	    !weft_mapping_shares(first, first->file) ||
	    major(first->file.device) || protection & ~first->protection)
		return false;
	backing->offset = first->offset + (range.start - first->range.start);
	for (backing->whole = first->range; backing->whole.end < range.end;
	     backing->whole.end = next.range.end)
		if (!weft_mapping_at(backing->whole.end, &next) ||
		    !weft_mapping_shares(&next, first->file) ||
		    protection & ~next.protection ||
		    next.offset - first->offset !=
			    next.range.start - first->range.start)
			return false;
	return true;
}

static int open_if_same(int folder, const char *path, struct weft_file_id file)
{
	int fd = weft_fd_adopt(openat(folder, path, O_PATH | O_CLOEXEC));
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode) &&
	    weft_file_id_equal(
		    (struct weft_file_id){status.st_dev, status.st_ino}, file))
		return fd;
	weft_fd_close(fd);
	return -1;
}

/* Names are compared first, since stat may block on a network's file. */
static int open_by_descriptor(const struct weft_mapping *mapping)
{
	DIR *folder = opendir("/proc/self/fd");
	const struct dirent *entry;
	int fd = -1;

	if (!folder)
		return -1;
	while (fd < 0 && (entry = readdir(folder))) {
		char name[sizeof(mapping->name)] = "";

		if (readlinkat(dirfd(folder), entry->d_name, name,
			       sizeof(name) - 1) > 0 &&
		    !strcmp(name, mapping->name))
			fd = open_if_same(dirfd(folder), entry->d_name,
					  mapping->file);
	}
	closedir(folder);
	return fd;
}

int weft_backing_open(const struct weft_backing *backing)
{
	const struct weft_mapping *mapping = &backing->first;
	int fd = open_if_same(AT_FDCWD, mapping->name, mapping->file);
	char path[64] = "";

	/* This one takes CAP_CHECKPOINT_RESTORE. */
	weft_append(path, sizeof(path),
		    "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR,
		    mapping->range.start, mapping->range.end);
	if (fd < 0)
		fd = open_if_same(AT_FDCWD, path, mapping->file);
	return fd < 0 ? open_by_descriptor(mapping) : fd;
}
