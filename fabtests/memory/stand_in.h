/* What tests can ask of the stand-in for the CUDA driver. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A device pointer is a host pointer with this bit set. */
#define DEVICE_BIT (UINT64_C(1) << 55)

/* Exported as the variable `stand_in`. */
struct stand_in {
	_Atomic size_t calls;
	size_t copies, launches;
	size_t blocks;		 /* of threads, in those launches */
	size_t host_bytes;	 /* moved by a stream to or from the host */
	size_t opens;		 /* of IPC handles */
	size_t dmabufs;		 /* exported */
	_Atomic size_t offences; /* calls refused as `busy` or `capturing` */
	_Atomic size_t mapped;	 /* now */
	size_t pinned_bytes;	 /* now */
	size_t objects; /* streams, modules and memory that exist now */

	/* Set by a test. */
	bool refuse_ipc, refuse_kernel, refuse_dmabuf, refuse_pools,
		fail_streams;
	_Atomic bool busy;	/* a kernel of the application's is waiting */
	_Atomic bool capturing; /* the application is capturing a graph */
	bool capturing_blocks;	/* on a stream that blocks the default one */
	bool inactive;	  /* the primary context says that nobody has made it */
	bool one_mapping; /* any IPC mapping is in the way of another */
	bool managed;	  /* memory says that it is */
	bool pooled;	  /* memory has no context, IPC handle or SYNC_MEMOPS */
	uintptr_t seam;	  /* if not 0, memory from here on has another id */
};

/* Of the driver that is loaded, which may be the real one.  These need cuda.h,
 * dlfcn.h and the harness. */
#define SYMBOL(name) dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name)
#define CALL(name, ...)                                                        \
	EQUAL(((__typeof__(name) *)SYMBOL(name))(__VA_ARGS__), CUDA_SUCCESS)

#endif
