/* These take the place of the C library's functions in the whole process. */
#include "allocator.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum {
	RANGES_MAX = 16,
	BLOCKS_MAX = 1024
};

static struct range {
	uintptr_t start, size;
} weft_code[RANGES_MAX];
static size_t range_count;

static atomic_bool watching, failed;
static atomic_long countdown, outstanding;
static bool stays_failed;

static int note_code(struct dl_phdr_info *object, size_t size, void *unused)
{
	for (int i = 0;
	     strstr(object->dlpi_name, "/libweft-") && i < object->dlpi_phnum;
	     i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_flags & PF_X && range_count < RANGES_MAX)
			weft_code[range_count++] = (struct range){
				object->dlpi_addr + segment->p_vaddr,
				segment->p_memsz};
	}
	return 0;
}

void allocator_fail(long nth, bool for_good)
{
	if (SANITIZED)
		test_skip("the sanitizer has its own allocator");
	if (!range_count)
		dl_iterate_phdr(note_code, NULL);
	countdown = nth;
	stays_failed = for_good;
	failed = false;
	watching = true;
}

bool allocator_recover(void)
{
	watching = false;
	return failed;
}

long allocator_outstanding(void)
{
	return outstanding;
}

#if !SANITIZED

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

#define FOR_WEFT is_weft((uintptr_t)__builtin_return_address(0))

static void *_Atomic blocks[BLOCKS_MAX];

static bool is_weft(uintptr_t caller)
{
	for (size_t i = 0; watching && i < range_count; i++)
		if (caller - weft_code[i].start < weft_code[i].size)
			return true;
	return false;
}

static bool refuses(bool for_weft)
{
	if (!for_weft || (--countdown && !(failed && stays_failed)))
		return false;
	failed = true;
	errno = ENOMEM;
	return true;
}

static bool replace(void *block, void *by)
{
	for (size_t i = 0; i < BLOCKS_MAX; i++)
		if (blocks[i] == block &&
		    atomic_compare_exchange_strong(&blocks[i], &(void *){block},
						   by))
			return true;
	return false;
}

static void *track(bool for_weft, void *block)
{
	if (for_weft && block && replace(NULL, block))
		outstanding++;
	return block;
}

static void forget(void *block)
{
	if (block && outstanding && replace(block, NULL))
		outstanding--;
}

void *malloc(size_t size)
{
	return refuses(FOR_WEFT) ? NULL : track(FOR_WEFT, __libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
	return refuses(FOR_WEFT) ? NULL
				 : track(FOR_WEFT, __libc_calloc(nmemb, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return refuses(FOR_WEFT)
		       ? NULL
		       : track(FOR_WEFT, __libc_memalign(alignment, size));
}

static void *resize(bool for_weft, void *block, size_t size)
{
	if (refuses(for_weft))
		return NULL;
	forget(block);
	return track(for_weft, __libc_realloc(block, size));
}

void *realloc(void *ptr, size_t size)
{
	return resize(FOR_WEFT, ptr, size);
}

void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	return __builtin_mul_overflow(nmemb, size, &size)
		       ? NULL
		       : resize(FOR_WEFT, ptr, size);
}

void free(void *ptr)
{
	forget(ptr);
	__libc_free(ptr);
}

#endif
