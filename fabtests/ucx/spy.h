/* Stands between the transport and UCX, and between UCX and libibverbs.  It
 * counts their calls, and can make UCX claim what it lacks here. */
#ifndef UCX_SPY_H
#define UCX_SPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct spy_transfer {
	uint64_t remote;
	size_t length;
	bool has_handle, is_cuda;
};

struct spy {
	/* UCX 1.16, with a second lane that has bulk RMA and atomics. */
	bool claims_newer;
	/* CUDA support.  Device memory is then host memory by another name. */
	bool claims_cuda;
	bool lacks_gpudirect;

	unsigned int registrations; /* ibv_reg_mr */
	unsigned int maps, cuda_maps, unmaps;
	unsigned int puts, vector_puts, gets, atomics, flushes, workers;
	struct spy_transfer put, get; /* the last of each */
	unsigned int rkeys;	      /* not yet destroyed */
	unsigned int rkeys_at_close;  /* of the last endpoint */
	char devices[256];	      /* the last NET_DEVICES */
	char rails[16];		      /* the last MAX_RMA_RAILS */
};

extern struct spy spy;

#endif
