#include "dispatch/book.h"

#define END UINT32_MAX

/* Chained by number rather than with uthash, whose handle alone would double
 * the cost of an idle address. */
struct weft_page {
	struct weft_name name; /* version 0: free */
	uint32_t next;
};

void weft_book_init(struct weft_book *book)
{
	*book = (struct weft_book){.generation = 1};
	pthread_mutex_init(&book->mutex, NULL);
}

void weft_book_destroy(struct weft_book *book)
{
	free(book->pages);
	free(book->buckets);
	pthread_mutex_destroy(&book->mutex);
}

static uint32_t *bucket_of(const struct weft_book *book,
			   const struct weft_name *name)
{
	uint32_t hash = weft_hash(weft_hash_bytes(name, sizeof(*name), 0));

	return &book->buckets[hash % book->capacity];
}

static void chain(struct weft_book *book, uint32_t number)
{
	uint32_t *bucket = bucket_of(book, &book->pages[number].name);

	book->pages[number].next = *bucket;
	*bucket = number;
}

static bool in_use(const struct weft_book *book, fi_addr_t number)
{
	return number < book->count && book->pages[number].name.version;
}

/* Every page is in use. */
static bool grow(struct weft_book *book)
{
	size_t capacity = (size_t)book->capacity * 3 / 2 + 16;
	struct weft_page *pages = NULL;
	uint32_t *buckets = NULL;

	if (capacity < END)
		buckets = malloc(capacity * sizeof(*buckets));
	if (buckets)
		pages = reallocarray(book->pages, capacity, sizeof(*pages));
	if (!pages) {
		free(buckets);
		return false;
	}
	free(book->buckets);
	book->buckets = memset(buckets, 0xff, capacity * sizeof(*buckets));
	book->pages = pages;
	book->capacity = (uint32_t)capacity;
	for (uint32_t number = 0; number < book->count; number++)
		chain(book, number);
	return true;
}

int weft_book_insert(struct weft_book *book, const struct weft_name *name,
		     fi_addr_t *number)
{
	int ret = -FI_ENOMEM;

	pthread_mutex_lock(&book->mutex);
	while (in_use(book, book->first_free))
		book->first_free++;
	if (book->first_free < book->capacity || grow(book)) {
		*number = book->first_free;
		book->pages[*number].name = *name;
		chain(book, book->first_free++);
		book->count = (uint32_t)weft_max(book->count, book->first_free);
		book->generation++;
		ret = 0;
	}
	pthread_mutex_unlock(&book->mutex);
	return ret;
}

int weft_book_remove(struct weft_book *book, fi_addr_t number)
{
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&book->mutex);
	if (in_use(book, number)) {
		struct weft_page *page = &book->pages[number];
		uint32_t *link = bucket_of(book, &page->name);

		while (*link != number)
			link = &book->pages[*link].next;
		*link = page->next;
		page->name.version = 0;
		book->first_free = (uint32_t)weft_min(book->first_free, number);
		book->generation++;
		ret = 0;
	}
	pthread_mutex_unlock(&book->mutex);
	return ret;
}

int weft_book_lookup(struct weft_book *book, fi_addr_t number,
		     struct weft_name *name)
{
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&book->mutex);
	if (in_use(book, number)) {
		*name = book->pages[number].name;
		ret = 0;
	}
	pthread_mutex_unlock(&book->mutex);
	return ret;
}

fi_addr_t weft_book_find(struct weft_book *book, const struct weft_name *name)
{
	fi_addr_t lowest = FI_ADDR_NOTAVAIL;

	pthread_mutex_lock(&book->mutex);
	for (uint32_t number = book->capacity ? *bucket_of(book, name) : END;
	     number != END; number = book->pages[number].next)
		if (weft_name_equal(&book->pages[number].name, name))
			lowest = weft_min(lowest, number);
	pthread_mutex_unlock(&book->mutex);
	return lowest;
}
