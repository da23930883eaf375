/* NEC Vector Engine memory from veo_alloc_hmem, through libveo. */
#include <dlfcn.h>
#include <pthread.h>

#include "base/log.h"
#include "memory/custom.h"

static int (*is_ve_addr)(const void *memory);
static int (*hmemcpy)(void *to, const void *from, size_t length);
static struct weft_custom vector_engine;
static char absence[WEFT_REASON_SIZE];

static int recognise(void *context, const void *memory)
{
	return is_ve_addr(memory);
}

static int copy(void *context, void *to, const void *from, size_t length)
{
	return hmemcpy(to, from, length);
}

static void load(void)
{
	static const struct fi_weft_kind calls = {.size = sizeof(calls),
						  .name = "Vector Engine",
						  .recognise = recognise,
						  .copy_out = copy,
						  .copy_in = copy};
	void *library = dlopen("libveo.so.1", RTLD_NOW | RTLD_NODELETE);

	if (library)
		is_ve_addr = dlsym(library, "veo_is_ve_addr");
	if (is_ve_addr)
		hmemcpy = dlsym(library, "veo_hmemcpy");
	if (hmemcpy)
		weft_custom_init(&vector_engine, &calls);
	else
		weft_append(absence, sizeof(absence), "%s", dlerror());
}

int weft_vector_engine_find(const void *memory, struct weft_kind **kind)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (hmemcpy && recognise(NULL, memory)) {
		*kind = &vector_engine.kind;
		return 0;
	}
	weft_warn("%p is not host memory, nor a Vector Engine's: %s", memory,
		  hmemcpy ? "libveo does not know it" : absence);
	return -FI_EFAULT;
}
