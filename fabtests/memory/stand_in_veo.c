/* A libveo.so.1 with no Vector Engine behind it. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The second bit makes an access crash where the CPU ignores the top byte. */
#define TAG (UINT64_C(1) << 63 | UINT64_C(1) << 55)

void *veo_proc_create(int node);
int veo_alloc_hmem(void *process, void **memory, size_t size);
int veo_free_hmem(void *memory);
int veo_is_ve_addr(const void *memory);
int veo_hmemcpy(void *to, const void *from, size_t size);

static void *on_host(const void *memory)
{
	return (void *)((uintptr_t)memory & ~TAG);
}

void *veo_proc_create(int node)
{
	static char process;

	return &process;
}

int veo_alloc_hmem(void *process, void **memory, size_t size)
{
	*memory = (void *)((uintptr_t)malloc(size) | TAG);
	return on_host(*memory) ? 0 : -1;
}

int veo_free_hmem(void *memory)
{
	free(on_host(memory));
	return 0;
}

int veo_is_ve_addr(const void *memory)
{
	return ((uintptr_t)memory & TAG) == TAG;
}

int veo_hmemcpy(void *to, const void *from, size_t size)
{
	memcpy(on_host(to), on_host(from), size);
	return 0;
}
