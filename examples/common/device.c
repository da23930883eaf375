#include "device.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *no_start(void)
{
	return NULL;
}

static int host_copy(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
	return 0;
}

const struct device device_host = {.name = "host",
				   .start = no_start,
				   .alloc = malloc,
				   .free = free,
				   .copy = host_copy};

/* Host memory behind an address bit that makes any direct access crash. */
#define OPAQUE_BIT (UINT64_C(1) << 55)

static void *revealed(const void *memory)
{
	return (void *)((uintptr_t)memory & ~OPAQUE_BIT);
}

static void *opaque_alloc(size_t size)
{
	void *memory = malloc(size);

	return memory ? (void *)((uintptr_t)memory | OPAQUE_BIT) : NULL;
}

static void opaque_free(void *memory)
{
	free(revealed(memory));
}

static int opaque_copy(void *to, const void *from, size_t size)
{
	return host_copy(revealed(to), revealed(from), size);
}

static int opaque_recognise(void *context, const void *memory)
{
	return memory != revealed(memory);
}

static int opaque_out(void *context, void *host, const void *memory,
		      size_t size)
{
	return host_copy(host, revealed(memory), size);
}

static int opaque_in(void *context, void *memory, const void *host, size_t size)
{
	return host_copy(revealed(memory), host, size);
}

static const struct fi_weft_kind opaque_kind = {.size = sizeof(opaque_kind),
						.name = "opaque",
						.recognise = opaque_recognise,
						.copy_out = opaque_out,
						.copy_in = opaque_in};

const struct device device_opaque = {.name = "opaque",
				     .kind = &opaque_kind,
				     .start = no_start,
				     .alloc = opaque_alloc,
				     .free = opaque_free,
				     .copy = opaque_copy};

/* The runtimes are opened by name, so that this builds without them. */
struct symbol {
	const char *name;
	void *pointer; /* to the variable that gets it */
};

static bool load(const char *file, const struct symbol *symbol)
{
	void *library = dlopen(file, RTLD_NOW);

	for (; library && symbol->name; symbol++) {
		void *address = dlsym(library, symbol->name);

		if (!address)
			return false;
		memcpy(symbol->pointer, &address, sizeof(address));
	}
	return library;
}

static struct {
	int (*init)(unsigned int flags);
	int (*retain)(void **context, int device);
	int (*push)(void *context);
	int (*pop)(void **context);
	int (*alloc)(void **memory, size_t size);
	int (*free)(void *memory);
	int (*copy)(void *to, const void *from, size_t size);
	int (*synchronise)(void *stream);
	void *context;
} cuda;

static const char *cuda_start(void)
{
	const struct symbol symbols[] = {
		{"cuInit", &cuda.init},
		{"cuDevicePrimaryCtxRetain", &cuda.retain},
		{"cuCtxPushCurrent_v2", &cuda.push},
		{"cuCtxPopCurrent_v2", &cuda.pop},
		{"cuMemAlloc_v2", &cuda.alloc},
		{"cuMemFree_v2", &cuda.free},
		{"cuMemcpy", &cuda.copy},
		{"cuStreamSynchronize", &cuda.synchronise},
		{NULL, NULL}};

	if (!load("libcuda.so.1", symbols))
		return dlerror();
	if (cuda.init(0) || cuda.retain(&cuda.context, 0))
		return "the CUDA driver finds no usable GPU";
	return NULL;
}

static int cuda_leave(int status)
{
	void *context;

	return cuda.pop(&context) | status;
}

static void *cuda_alloc(size_t size)
{
	void *memory = NULL;

	if (cuda.push(cuda.context) || cuda_leave(cuda.alloc(&memory, size)))
		return NULL;
	return memory;
}

static void cuda_free(void *memory)
{
	if (!cuda.push(cuda.context))
		cuda_leave(cuda.free(memory));
}

/* cuMemcpy may return before the bytes have reached the device. */
static int cuda_copy(void *to, const void *from, size_t size)
{
	return cuda.push(cuda.context) ||
	       cuda_leave(cuda.copy(to, from, size) || cuda.synchronise(NULL));
}

const struct device device_cuda = {.name = "cuda",
				   .caps = FI_HMEM,
				   .start = cuda_start,
				   .alloc = cuda_alloc,
				   .free = cuda_free,
				   .copy = cuda_copy};

static struct {
	void *(*create)(int node);
	int (*alloc)(void *process, void **memory, size_t size);
	int (*free)(void *memory);
	int (*copy)(void *to, const void *from, size_t size);
	void *process;
} ve;

static const char *ve_start(void)
{
	const struct symbol symbols[] = {{"veo_proc_create", &ve.create},
					 {"veo_alloc_hmem", &ve.alloc},
					 {"veo_free_hmem", &ve.free},
					 {"veo_hmemcpy", &ve.copy},
					 {NULL, NULL}};

	if (!load("libveo.so.1", symbols))
		return dlerror();
	ve.process = ve.create(0);
	return ve.process ? NULL : "libveo cannot use Vector Engine 0";
}

static void *ve_alloc(size_t size)
{
	void *memory;

	return ve.alloc(ve.process, &memory, size) ? NULL : memory;
}

static void ve_free(void *memory)
{
	ve.free(memory);
}

static int ve_copy(void *to, const void *from, size_t size)
{
	return ve.copy(to, from, size);
}

const struct device device_ve = {.name = "ve",
				 .start = ve_start,
				 .alloc = ve_alloc,
				 .free = ve_free,
				 .copy = ve_copy};

const struct device *device_find(const char *name)
{
	static const struct device *const all[] = {
		&device_host, &device_cuda, &device_ve, &device_opaque, NULL};
	const struct device *const *device = all;

	while (*device && strcasecmp(name, (*device)->name) != 0)
		device++;
	return *device;
}

int device_attach(const struct device *device, struct fid_domain *domain)
{
	struct fi_weft_kind_ops *ops;
	int ret;

	if (!device->kind)
		return 0;
	ret = fi_open_ops(&domain->fid, FI_WEFT_KIND_OPS, 0, (void **)&ops,
			  NULL);
	return ret ? ret : ops->add(domain, device->kind);
}
