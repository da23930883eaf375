#include "memory/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/log.h"
#include "memory/cuda.h"

struct weft_driver weft_driver;

static char absence[WEFT_REASON_SIZE];

static void *find(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	if (!symbol && !*absence)
		weft_append(absence, sizeof(absence),
			    "libcuda.so.1 lacks %s; Weft needs a driver for "
			    "CUDA 12.1 or later",
			    name);
	return symbol;
}

#define QUOTE(name) #name
#define FIND(name) weft_driver.name = find(library, QUOTE(name));

static void load(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);

	if (library) {
		WEFT_CUDA_CALLS(FIND)
	} else {
		weft_append(absence, sizeof(absence), "no CUDA driver: %s",
			    dlerror());
	}
	if (*absence)
		weft_inform("%s", absence);
}

bool weft_driver_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return !*absence;
}

const char *weft_cuda_absence(void)
{
	return absence;
}

/* Initialising CUDA would fix CUDA_VISIBLE_DEVICES, which programs set after
 * MPI_Init, and break a later fork.  So until the application has done it, the
 * kernel driver's device file speaks for the GPU. */
const char *weft_cuda_probe(void)
{
	CUresult result;
	int count = 0;

	if (!weft_driver_load())
		return absence;
	result = weft_driver.cuDeviceGetCount(&count);
	if (result == CUDA_ERROR_NOT_INITIALIZED &&
	    !access("/dev/nvidiactl", R_OK | W_OK))
		return NULL;
	if (result == CUDA_ERROR_NOT_INITIALIZED && !weft_driver.cuInit(0))
		weft_driver.cuDeviceGetCount(&count);
	return count ? NULL : "the CUDA driver finds no GPU";
}

int weft_driver_status(const char *call, CUresult result)
{
	const char *text = NULL;

	if (result == CUDA_SUCCESS)
		return 0;
	weft_driver.cuGetErrorString(result, &text);
	weft_warn("%s failed: %s (%d)", call, text ? text : "unknown error",
		  (int)result);
	return result == CUDA_ERROR_OUT_OF_MEMORY ? -FI_ENOMEM : -FI_EIO;
}
