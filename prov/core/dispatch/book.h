/* The contents of an address vector: names by number, and numbers by name. */
#ifndef WEFT_DISPATCH_BOOK_H
#define WEFT_DISPATCH_BOOK_H

#include <pthread.h>

#include "dispatch/name.h"

struct weft_book {
	pthread_mutex_t mutex;
	struct weft_page *pages; /* by number */
	uint32_t *buckets;	 /* `capacity` of them */
	uint64_t *used;		 /* a bit for each page */
	uint32_t capacity, count;
	uint32_t first_free;	     /* none below it is */
	_Atomic uint64_t generation; /* changes with the contents; never 0 */
};

void weft_book_init(struct weft_book *book);
void weft_book_destroy(struct weft_book *book);

/* Gives the lowest number not in use. */
int weft_book_insert(struct weft_book *book, const struct weft_name *name,
		     fi_addr_t *number);
int weft_book_remove(struct weft_book *book, fi_addr_t number);
int weft_book_lookup(struct weft_book *book, fi_addr_t number,
		     struct weft_name *name);
/* The lowest number with that name, or FI_ADDR_NOTAVAIL. */
fi_addr_t weft_book_find(struct weft_book *book, const struct weft_name *name);

#endif
