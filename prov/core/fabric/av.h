/* The parts of an address vector. */
#ifndef WEFT_FABRIC_AV_H
#define WEFT_FABRIC_AV_H

#include <rdma/fi_collective.h>

#include "fabric/ep_list.h"

static inline struct weft_av *weft_av_from(struct fid_av *fid)
{
	return weft_container(fid, struct weft_av, fid);
}

/* An fi_addr_t without its receive context. */
static inline fi_addr_t weft_av_number(const struct weft_av *av,
				       fi_addr_t address)
{
	return address & UINT64_MAX >> av->context_bits;
}

int weft_av_check_writable(const struct weft_av *av);
int weft_av_give_user_id(struct weft_av *av, fi_addr_t number, fi_addr_t id);

/* In av_insert.c. */
int weft_av_insert(struct fid_av *fid, const void *addresses, size_t count,
		   fi_addr_t *numbers, uint64_t flags, void *context);
int weft_av_insertsvc(struct fid_av *fid, const char *node, const char *service,
		      fi_addr_t *number, uint64_t flags, void *context);
int weft_av_insertsym(struct fid_av *fid, const char *node, size_t node_count,
		      const char *service, size_t service_count,
		      fi_addr_t *numbers, uint64_t flags, void *context);

/* In av_set.c. */
int weft_av_set_open(struct fid_av *fid, struct fi_av_set_attr *attr,
		     struct fid_av_set **result, void *context);
/* Copies the members of a set of that address vector, for the caller to free.
 * The set is `fid`, or with NULL the one that has that address. */
int weft_av_set_members(struct weft_av *av, const struct fid_av_set *fid,
			fi_addr_t address, fi_addr_t **members, size_t *count);

#endif
