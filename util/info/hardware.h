/* What a report says of the host, its NICs and its GPUs. */
#ifndef WEFT_INFO_HARDWARE_H
#define WEFT_INFO_HARDWARE_H

#include "transport/nic.h"

enum {
	GPUS_MAX = 64
};

struct gpu {
	char model[96], pci[32];
	int gpudirect, dmabuf; /* the driver's claims */
};

struct gpus {
	char absent[256]; /* why there is none */
	int cuda;	  /* the driver's version of it, as in 12040 */
	int count;
	struct gpu all[GPUS_MAX];
};

/* Starts the CUDA driver, so it is for a child.  Takes a struct gpus. */
void hardware_find_gpus(void *argument);

void hardware_print_host(const struct gpus *gpus);
void hardware_print_nics(const struct weft_nics *nics);
void hardware_print_gpus(const struct gpus *gpus);

#endif
