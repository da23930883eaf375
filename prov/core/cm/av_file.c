#include "cm/av_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"

/* The bytes that are locked.  The kernel lets go for a process that dies. */
enum {
	WRITER, /* exclusively, to append, open or close */
	USERS,	/* shared, by all who have it open */
};

enum {
	NAME_LENGTH_MAX = 64
};

struct weft_av_file {
	int fd;
	off_t skipped;
	char path[NAME_MAX];
};

static int lock_byte(const struct weft_av_file *file, off_t byte, short type,
		     int command)
{
	struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};

	return TEMP_FAILURE_RETRY(fcntl(file->fd, command, &lock)) ? -errno : 0;
}

int weft_av_file_lock(struct weft_av_file *file)
{
	return lock_byte(file, WRITER, F_WRLCK, F_OFD_SETLKW);
}

void weft_av_file_unlock(struct weft_av_file *file)
{
	lock_byte(file, WRITER, F_UNLCK, F_OFD_SETLK);
}

static bool is_alone(const struct weft_av_file *file)
{
	return !lock_byte(file, USERS, F_WRLCK, F_OFD_SETLK);
}

/* Leaves it locked.  Its last user may unlink it while we wait. */
static int open_locked(struct weft_av_file *file, char *why)
{
	struct stat status;

	do {
		weft_fd_close(file->fd);
		file->fd = weft_fd_adopt(shm_open(file->path, O_RDWR | O_CREAT,
						  S_IRUSR | S_IWUSR));
		if (file->fd < 0 || fstat(file->fd, &status))
			return weft_explain_errno(why,
						  "open its shared memory");
		if (status.st_uid != geteuid() ||
		    status.st_mode & (S_IRWXG | S_IRWXO))
			return weft_explain(why, -FI_EACCES,
					    "other users have access to %s",
					    file->path);
		if (weft_av_file_lock(file) || fstat(file->fd, &status))
			return weft_explain_errno(why,
						  "lock its shared memory");
	} while (!status.st_nlink);
	return 0;
}

/* What processes that died have left is of no use. */
static int join(struct weft_av_file *file, bool existing, char *why)
{
	bool alone = is_alone(file);

	if (alone && existing) {
		shm_unlink(file->path);
		return weft_explain(why, -FI_ENOENT,
				    "no process of this user has it open");
	}
	if ((alone && ftruncate(file->fd, 0)) ||
	    lock_byte(file, USERS, F_RDLCK, F_OFD_SETLK))
		return weft_explain_errno(why, "set up its shared memory");
	weft_av_file_unlock(file);
	return 0;
}

int weft_av_file_open(const char *name, bool existing,
		      struct weft_av_file **result, char *why)
{
	struct weft_av_file *file;
	int ret;

	if (strlen(name) > NAME_LENGTH_MAX)
		return weft_explain(why, -FI_EINVAL,
				    "its name is longer than %d bytes",
				    NAME_LENGTH_MAX);
	file = calloc(1, sizeof(*file));
	if (!file)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	file->fd = -1;
	snprintf(file->path, sizeof(file->path), "/weft-av-%x-%u-",
		 WEFT_NAME_VERSION, geteuid());
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		weft_append(file->path, sizeof(file->path),
			    *c < 128 && isalnum(*c) ? "%c" : "%%%02x", *c);
	ret = open_locked(file, why);
	if (!ret)
		ret = join(file, existing, why);
	if (!ret) {
		*result = file;
		return 0;
	}
	weft_fd_close(file->fd);
	free(file);
	return ret;
}

void weft_av_file_close(struct weft_av_file *file)
{
	if (!file)
		return;
	if (!weft_av_file_lock(file) && is_alone(file))
		shm_unlink(file->path);
	weft_fd_close(file->fd);
	free(file);
}

bool weft_av_file_peek(struct weft_av_file *file, struct weft_av_change *change)
{
	return pread(file->fd, change, sizeof(*change), file->skipped) ==
	       sizeof(*change);
}

void weft_av_file_skip(struct weft_av_file *file)
{
	file->skipped += sizeof(struct weft_av_change);
}

int weft_av_file_append(struct weft_av_file *file,
			const struct weft_av_change *change)
{
	ssize_t written =
		pwrite(file->fd, change, sizeof(*change), file->skipped);

	if (written == sizeof(*change))
		return 0;
	return written < 0 ? -errno : -FI_ENOSPC;
}
