/*
 * Lets a real RDMA device register the memory of the stand-in for the CUDA
 * driver: it pins the host pages behind it, under the device's addresses.  The
 * program exports these functions, so the transport finds them first.
 */
#include "stand_in_verbs.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in.h"

/* The header makes macros of these names. */
void *ibv_reg_mr_iova2(void *pd, void *address, size_t length, uint64_t iova,
		       unsigned int access);
void *ibv_reg_mr(void *pd, void *address, size_t length, int access);
void *ibv_reg_dmabuf_mr(void *pd, uint64_t offset, size_t length, uint64_t iova,
			int fd, int access);

struct nic nic;

static void *pin(void *pd, void *address, size_t length, uint64_t iova,
		 unsigned int access)
{
	__typeof__(ibv_reg_mr_iova2) *real =
		dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2");

	return real(pd, address, length, iova, access);
}

static void *refuse(int error)
{
	nic.refusals++;
	errno = error;
	return NULL;
}

void *ibv_reg_mr_iova2(void *pd, void *address, size_t length, uint64_t iova,
		       unsigned int access)
{
	bool on_device = (uintptr_t)address & DEVICE_BIT;

	if (on_device && !nic.has_peer_memory)
		return refuse(EFAULT);
	nic.by_pointer += on_device;
	return pin(pd, (void *)((uintptr_t)address & ~DEVICE_BIT), length, iova,
		   access);
}

void *ibv_reg_mr(void *pd, void *address, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address,
				(unsigned int)access);
}

/* The pages come from the descriptor alone, and stay pinned when unmapped. */
void *ibv_reg_dmabuf_mr(void *pd, uint64_t offset, size_t length, uint64_t iova,
			int fd, int access)
{
	size_t page = (size_t)getpagesize();
	char *pages;
	void *mr;

	if (!nic.has_dmabuf)
		return refuse(EOPNOTSUPP);
	if (offset % page != iova % page)
		return refuse(EINVAL);
	pages = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED,
		     fd, lseek(fd, 0, SEEK_CUR));
	if (pages == MAP_FAILED)
		return refuse(errno);
	mr = pin(pd, pages + offset, length, iova, (unsigned int)access);
	munmap(pages, offset + length);
	nic.by_dmabuf++;
	return mr;
}
