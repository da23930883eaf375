#include "cm/av_table.h"

#define END UINT32_MAX

/* Chained by number rather than with uthash, whose handle alone would double
 * the cost of an idle address. */
struct weft_av_entry {
	struct weft_name name;
	uint32_t next;
};

void weft_av_table_init(struct weft_av_table *table)
{
	*table = (struct weft_av_table){.generation = 1};
	pthread_mutex_init(&table->mutex, NULL);
}

void weft_av_table_destroy(struct weft_av_table *table)
{
	free(table->entries);
	free(table->used);
	free(table->buckets);
	pthread_mutex_destroy(&table->mutex);
}

static uint32_t *bucket_of(const struct weft_av_table *table,
			   const struct weft_name *name)
{
	uint32_t hash = weft_hash(weft_hash_bytes(name, sizeof(*name), 0));

	return &table->buckets[hash % table->capacity];
}

static void chain(struct weft_av_table *table, uint32_t number)
{
	uint32_t *bucket = bucket_of(table, &table->entries[number].name);

	table->entries[number].next = *bucket;
	*bucket = number;
}

static bool in_use(const struct weft_av_table *table, fi_addr_t number)
{
	return number < table->count &&
	       table->used[number / 64] >> number % 64 & 1;
}

/* Every entry is in use. */
static bool grow(struct weft_av_table *table)
{
	size_t words = table->capacity / 64 * 3 / 2 + 1, capacity = words * 64;
	struct weft_av_entry *entries = NULL;
	uint32_t *buckets = NULL;
	uint64_t *used = NULL;

	if (capacity < END)
		used = reallocarray(table->used, words, sizeof(*used));
	if (used) {
		table->used = used;
		memset(used + table->capacity / 64, 0,
		       (capacity - table->capacity) / 8);
		buckets = malloc(capacity * sizeof(*buckets));
	}
	if (buckets)
		entries = reallocarray(table->entries, capacity,
				       sizeof(*entries));
	if (!entries) {
		free(buckets);
		return false;
	}
	free(table->buckets);
	table->buckets = memset(buckets, 0xff, capacity * sizeof(*buckets));
	table->entries = entries;
	table->capacity = (uint32_t)capacity;
	for (uint32_t number = 0; number < table->count; number++)
		chain(table, number);
	return true;
}

/* A word at a time: a server's numbers are freed all over the address table. */
static uint32_t lowest_free(const struct weft_av_table *table)
{
	for (uint32_t word = table->first_free / 64;
	     word < table->capacity / 64; word++)
		if (~table->used[word])
			return word * 64 + __builtin_ctzll(~table->used[word]);
	return table->capacity;
}

int weft_av_table_insert(struct weft_av_table *table,
			 const struct weft_name *name, fi_addr_t *number)
{
	int ret = -FI_ENOMEM;

	pthread_mutex_lock(&table->mutex);
	table->first_free = lowest_free(table);
	if (table->first_free < table->capacity || grow(table)) {
		*number = table->first_free;
		table->entries[*number].name = *name;
		table->used[*number / 64] |= UINT64_C(1) << *number % 64;
		chain(table, table->first_free++);
		table->count =
			(uint32_t)weft_max(table->count, table->first_free);
		table->generation++;
		ret = 0;
	}
	pthread_mutex_unlock(&table->mutex);
	return ret;
}

int weft_av_table_remove(struct weft_av_table *table, fi_addr_t number)
{
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&table->mutex);
	if (in_use(table, number)) {
		struct weft_av_entry *entry = &table->entries[number];
		uint32_t *link = bucket_of(table, &entry->name);

		while (*link != number)
			link = &table->entries[*link].next;
		*link = entry->next;
		table->used[number / 64] &= ~(UINT64_C(1) << number % 64);
		table->first_free =
			(uint32_t)weft_min(table->first_free, number);
		table->generation++;
		ret = 0;
	}
	pthread_mutex_unlock(&table->mutex);
	return ret;
}

int weft_av_table_lookup(struct weft_av_table *table, fi_addr_t number,
			 struct weft_name *name)
{
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&table->mutex);
	if (in_use(table, number)) {
		*name = table->entries[number].name;
		ret = 0;
	}
	pthread_mutex_unlock(&table->mutex);
	return ret;
}

fi_addr_t weft_av_table_find(struct weft_av_table *table,
			     const struct weft_name *name)
{
	fi_addr_t lowest = FI_ADDR_NOTAVAIL;

	pthread_mutex_lock(&table->mutex);
	for (uint32_t number = table->capacity ? *bucket_of(table, name) : END;
	     number != END; number = table->entries[number].next)
		if (weft_name_equal(&table->entries[number].name, name))
			lowest = weft_min(lowest, number);
	pthread_mutex_unlock(&table->mutex);
	return lowest;
}
