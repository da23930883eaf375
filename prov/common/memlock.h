/* The limit on locked memory, which registering with an RDMA device uses up. */
#ifndef WEFT_COMMON_MEMLOCK_H
#define WEFT_COMMON_MEMLOCK_H

#include <stddef.h>

/* RLIMIT_MEMLOCK, or SIZE_MAX if it does not bind this process. */
size_t weft_lockable_bytes(void);

#endif
