/* What the cases share.  Rank 0 initiates. */
#ifndef REGISTRATION_COMMON_H
#define REGISTRATION_COMMON_H

#include "harness.h"
#include "pins.h"

/* Long enough to go by RDMA on every transport that pins. */
#define LONG (128 * KIB)

/* Linux 6.13 brought these. */
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#define MADV_GUARD_REMOVE 103
#endif

bool kernel_has_guard_regions(void);

struct node *start_on_defaults(void);
/* The cache relies on userfaultfd, whatever the kernel. */
struct node *start(void);
/* The same, with FI_WEFT_MR_CACHE_SIZE. */
struct node *start_with_cache(const char *size);
/* Makes the connection, so that what it registers is not counted. */
struct node *connected(struct node *node);

/* Private and anonymous, with no mapping like it on either side. */
char *map(size_t size);
void unmap(char *buffer, size_t size);

/* Rank 0 fills its buffer and sends it, and rank 1 checks what it gets. */
void pass(struct node *node, char *buffer, size_t size, void *desc);
/* Closes the endpoint.  At least so many bytes must have gone by RDMA. */
void check_zero_copy(struct node *node, size_t bytes);

#endif
