/* Anonymous files of a fixed size, and their mappings. */

#include <sys/mman.h>

#include <unistd.h>

#include "common/memfd.h"
#include "shm.h"

static int create_file(const char *name, size_t size, char *why)
{
	int fd = weft_memfd_create(name, size);

	return fd < 0 ? weft_explain_memory(
				why, "make shared memory with memfd_create")
		      : fd;
}

int shm_segment_check_support(char *why)
{
	int fd = create_file("weft-probe", 0, why);

	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

static int map(int fd, size_t size, size_t writable, void **base, char *why)
{
	char *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int ret;

	if (at == MAP_FAILED)
		return weft_explain_memory(why, "map shared memory");
	if (madvise(at, size, MADV_DONTFORK) ||
	    (writable < size &&
	     mprotect(at + writable, size - writable, PROT_READ))) {
		ret = weft_explain_memory(why, "protect shared memory");
		munmap(at, size);
		return ret;
	}
	*base = at;
	return 0;
}

int shm_segment_create(const char *name, size_t size, int *fd, void **base,
		       char *why)
{
	int file = create_file(name, size, why), ret;

	if (file < 0)
		return file;
	ret = map(file, size, size, base, why);
	if (ret)
		close(file);
	else
		*fd = file;
	return ret;
}

int shm_segment_attach(int fd, size_t size, size_t writable, void **base,
		       char *why)
{
	if (weft_memfd_size(fd) != (int64_t)size)
		return weft_explain(why, -FI_EINVAL,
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
