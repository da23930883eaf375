/* Anonymous files of a fixed size, and their mappings. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm.h"

enum {
	SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL
};

static int create_file(const char *name, char *why)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	return fd < 0 ? shm_explain_errno(why, "make shared memory with "
					       "memfd_create")
		      : fd;
}

int shm_segment_check_support(char *why)
{
	int fd = create_file("weft-probe", why);

	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

static int set_size(int fd, size_t size)
{
	struct rlimit limit;

	/* Past the limit, ftruncate would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size) {
		errno = EFBIG;
		return -1;
	}
	return ftruncate(fd, (off_t)size) || fcntl(fd, F_ADD_SEALS, SEALS);
}

static int map(int fd, size_t size, size_t writable, void **base, char *why)
{
	char *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int ret;

	if (at == MAP_FAILED)
		return shm_explain_errno(why, "map shared memory");
	if (madvise(at, size, MADV_DONTFORK) ||
	    (writable < size &&
	     mprotect(at + writable, size - writable, PROT_READ))) {
		ret = shm_explain_errno(why, "protect shared memory");
		munmap(at, size);
		return ret;
	}
	*base = at;
	return 0;
}

int shm_segment_create(const char *name, size_t size, int *fd, void **base,
		       char *why)
{
	int file = create_file(name, why), ret;

	if (file < 0)
		return file;
	ret = set_size(file, size)
		      ? shm_explain_errno(why, "size shared memory")
		      : map(file, size, size, base, why);
	if (ret)
		close(file);
	else
		*fd = file;
	return ret;
}

int shm_segment_attach(int fd, size_t size, size_t writable, void **base,
		       char *why)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	/* Touching a page beyond the end of the file would raise SIGBUS. */
	if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) ||
	    status.st_size != (off_t)size)
		return shm_explain(why, -FI_EINVAL,
				   "the peer's shared memory is not a sealed "
				   "file of %zu bytes",
				   size);
	return map(fd, size, writable, base, why);
}

void shm_segment_unmap(void *base, size_t size)
{
	if (base)
		munmap(base, size);
}
