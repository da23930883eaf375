#include "dispatch/book.h"

#define END UINT32_MAX

/* Chained by number rather than with uthash, whose handle alone would double
 * the cost of an idle address. */
struct weft_page {
	struct weft_name name;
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
	free(book->used);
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
	return number < book->count &&
	       book->used[number / 64] >> number % 64 & 1;
}

/* Every page is in use. */
static bool grow(struct weft_book *book)
{
	size_t words = book->capacity / 64 * 3 / 2 + 1, capacity = words * 64;
	struct weft_page *pages = NULL;
	uint32_t *buckets = NULL;
	uint64_t *used = NULL;

	if (capacity < END)
		used = reallocarray(book->used, words, sizeof(*used));
	if (used) {
		book->used = used;
		memset(used + book->capacity / 64, 0,
		       (capacity - book->capacity) / 8);
		buckets = malloc(capacity * sizeof(*buckets));
	}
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

/* A word at a time: a server's numbers are freed all over the book. */
static uint32_t lowest_free(const struct weft_book *book)
{
	for (uint32_t word = book->first_free / 64; word < book->capacity / 64;
	     word++)
		if (~book->used[word])
			return word * 64 + __builtin_ctzll(~book->used[word]);
	return book->capacity;
}

int weft_book_insert(struct weft_book *book, const struct weft_name *name,
		     fi_addr_t *number)
{
	int ret = -FI_ENOMEM;

	pthread_mutex_lock(&book->mutex);
	book->first_free = lowest_free(book);
	if (book->first_free < book->capacity || grow(book)) {
		*number = book->first_free;
		book->pages[*number].name = *name;
		book->used[*number / 64] |= UINT64_C(1) << *number % 64;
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
		book->used[number / 64] &= ~(UINT64_C(1) << number % 64);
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
