/* The address table behind an address vector: names by fi_addr_t, and back. */
#ifndef WEFT_CM_AV_TABLE_H
#define WEFT_CM_AV_TABLE_H

#include <pthread.h>

#include "cm/name.h"

struct weft_av_table {
	pthread_mutex_t mutex;
	struct weft_av_entry *entries; /* by number */
	uint32_t *buckets;   /* `capacity` chains, by hash of the name */
	uint64_t *used;	     /* a bit for each entry */
	uint32_t capacity;   /* of `entries` */
	uint32_t count;	     /* one more than the highest number ever used */
	uint32_t first_free; /* every entry below this is in use */
	_Atomic uint64_t generation; /* changes with the contents; never 0 */
};

void weft_av_table_init(struct weft_av_table *table);
void weft_av_table_destroy(struct weft_av_table *table);

/* Gives the lowest number not in use. */
int weft_av_table_insert(struct weft_av_table *table,
			 const struct weft_name *name, fi_addr_t *number);
int weft_av_table_remove(struct weft_av_table *table, fi_addr_t number);
int weft_av_table_lookup(struct weft_av_table *table, fi_addr_t number,
			 struct weft_name *name);
/* The lowest number with that name, or FI_ADDR_NOTAVAIL. */
fi_addr_t weft_av_table_find(struct weft_av_table *table,
			     const struct weft_name *name);

#endif
