/* Anonymous files for memory that local peers map. */
#ifndef WEFT_COMMON_MEMFD_H
#define WEFT_COMMON_MEMFD_H

#include <stddef.h>
#include <stdint.h>

/* A file of `size` bytes, sealed against changing size.  Returns its
 * descriptor, or -1 with errno set. */
int weft_memfd_create(const char *name, size_t size);
/* The size of a file that is so sealed, and whose mappings therefore cannot
 * raise SIGBUS.  Otherwise -1. */
int64_t weft_memfd_size(int fd);

#endif
