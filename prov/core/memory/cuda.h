/* CUDA memory.  Without the toolkit, cuda_absent.c replaces cuda/. */
#ifndef WEFT_MEMORY_CUDA_H
#define WEFT_MEMORY_CUDA_H

#include "memory/kind.h"

/* One domain's state, or NULL, for the reason that weft_cuda_absence gives. */
struct weft_cuda *weft_cuda_open(void);
const char *weft_cuda_absence(void);
/* Why no GPU can be used, or NULL if one can. */
const char *weft_cuda_probe(void);
void weft_cuda_close(struct weft_cuda *cuda);
/* Leaves *kind alone for host memory. */
int weft_cuda_find(struct weft_cuda *cuda, const void *memory,
		   struct weft_kind **kind);
/* Prepares the kinds of the contexts that the application has made so far. */
void weft_cuda_prepare(struct weft_cuda *cuda);
/* Gives it to every kind, present and future. */
void weft_cuda_set_loopback(struct weft_cuda *cuda,
			    const struct weft_loopback *loopback);
/* Returns what `trial` makes of some device memory, which then goes away. */
int weft_cuda_try(size_t size, int (*trial)(void *context, void *memory),
		  void *context);

#endif
