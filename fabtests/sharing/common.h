/* Regions of the application's own memory that local peers map. */
#ifndef SHARING_COMMON_H
#define SHARING_COMMON_H

#include <sys/mman.h>
#include <unistd.h>

#include "../conformance/extension.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

enum {
	ADDITIONS = 20
};

/* With that FI_WEFT_SHARE_REGIONS, and without privilege.  Skips the case if
 * userfaultfd cannot watch shared memory. */
struct node *sharing_start(const char *setting);
/* `fd` is -1 for anonymous memory. */
char *map_memory(size_t size, int flags, int fd);
/* Collective: registers it for remote reads and writes. */
struct region *expose(struct node *node, char *data, size_t size);

/* On a word of the other process's region.  Returns the status. */
int word_op(struct node *node, enum op_kind kind, const struct region *region,
	    uint64_t offset);
/* Collective: each process adds ADDITIONS to the other's first word, and checks
 * its own.  Returns whether the last additions were done on a mapping. */
bool is_mapped(struct node *node, const struct region *region);

#endif
