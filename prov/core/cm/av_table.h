/* The address table behind an address vector: names by fi_addr_t, and back. */
#ifndef WEFT_CM_AV_TABLE_H
#define WEFT_CM_AV_TABLE_H

#include <pthread.h>

#include "cm/av_file.h"

struct weft_av_table {
	pthread_mutex_t mutex;
	struct weft_av_entry *entries; /* by number */
	uint32_t *buckets;   /* `capacity` chains, by hash of the name */
	uint64_t *used;	     /* a bit for each entry */
	uint32_t capacity;   /* of `entries` */
	uint32_t count;	     /* one more than the highest number ever used */
	uint32_t first_free; /* every entry below this is in use */
	_Atomic uint64_t generation; /* changes with the contents; never 0 */
	/* For a named table, of which this is a copy.  Its numbers are not used
	 * twice, since other processes may go on using the first name. */
	struct weft_av_file *file;
	uint32_t first_removed,
		last_removed; /* its entries, chained in that order */
	/* What completions report in place of each number, or NULL for the
	 * numbers themselves. */
	fi_addr_t *user_ids;
	bool needs_user_ids; /* an entry without one reports FI_ADDR_NOTAVAIL */
};

void weft_av_table_init(struct weft_av_table *table);
void weft_av_table_destroy(struct weft_av_table *table);

/* The generation, with what other processes have changed. */
uint64_t weft_av_table_generation(struct weft_av_table *table);
/* One more than the highest number ever used. */
uint32_t weft_av_table_count(struct weft_av_table *table);
int weft_av_table_set_user_id(struct weft_av_table *table, fi_addr_t number,
			      fi_addr_t id);
/* What a completion reports as the source. */
fi_addr_t weft_av_table_user_id(struct weft_av_table *table, fi_addr_t number);
/* For a named table: moves *number on to the next that was removed, or from
 * FI_ADDR_NOTAVAIL to the first.  False if there is none yet. */
bool weft_av_table_next_removed(struct weft_av_table *table, fi_addr_t *number,
				struct weft_name *name);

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
