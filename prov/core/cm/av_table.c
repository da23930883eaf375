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
	*table = (struct weft_av_table){.generation = 1, .first_removed = END};
	pthread_mutex_init(&table->mutex, NULL);
}

void weft_av_table_destroy(struct weft_av_table *table)
{
	free(table->entries);
	free(table->used);
	free(table->buckets);
	free(table->user_ids);
	weft_av_file_close(table->file);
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

static fi_addr_t default_id(const struct weft_av_table *table, fi_addr_t number)
{
	return table->needs_user_ids ? FI_ADDR_NOTAVAIL : number;
}

static bool make_user_ids(struct weft_av_table *table, size_t capacity)
{
	size_t first = table->user_ids ? table->capacity : 0;
	fi_addr_t *ids = reallocarray(table->user_ids, capacity, sizeof(*ids));

	if (!ids)
		return false;
	for (size_t number = first; number < capacity; number++)
		ids[number] = default_id(table, number);
	table->user_ids = ids;
	return true;
}

static bool grow(struct weft_av_table *table)
{
	size_t words = table->capacity / 64 * 3 / 2 + 1, capacity = words * 64;
	struct weft_av_entry *entries = NULL;
	uint32_t *buckets = NULL;
	uint64_t *used = NULL;

	if (capacity < END &&
	    (!table->user_ids || make_user_ids(table, capacity)))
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
		if (in_use(table, number))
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

static int insert(struct weft_av_table *table, const struct weft_name *name,
		  fi_addr_t *number)
{
	table->first_free = table->file ? table->count : lowest_free(table);
	if (table->first_free == table->capacity && !grow(table))
		return -FI_ENOMEM;
	*number = table->first_free;
	table->entries[*number].name = *name;
	table->used[*number / 64] |= UINT64_C(1) << *number % 64;
	if (table->user_ids)
		table->user_ids[*number] = default_id(table, *number);
	chain(table, table->first_free++);
	table->count = (uint32_t)weft_max(table->count, table->first_free);
	table->generation++;
	return 0;
}

static int erase(struct weft_av_table *table, fi_addr_t number)
{
	uint32_t *link;

	if (!in_use(table, number))
		return -FI_EINVAL;
	link = bucket_of(table, &table->entries[number].name);
	while (*link != number)
		link = &table->entries[*link].next;
	*link = table->entries[number].next;
	table->used[number / 64] &= ~(UINT64_C(1) << number % 64);
	table->first_free = (uint32_t)weft_min(table->first_free, number);
	if (table->file) {
		*(table->first_removed == END
			  ? &table->first_removed
			  : &table->entries[table->last_removed].next) =
			(uint32_t)number;
		table->entries[number].next = END;
		table->last_removed = (uint32_t)number;
	}
	table->generation++;
	return 0;
}

/* Returns 0 once the copy has all that is in the file. */
static int replay(struct weft_av_table *table)
{
	struct weft_av_change change;
	fi_addr_t number;

	while (table->file && weft_av_file_peek(table->file, &change)) {
		if (change.removed != FI_ADDR_NOTAVAIL)
			erase(table, change.removed);
		else if (insert(table, &change.name, &number))
			return -FI_ENOMEM;
		weft_av_file_skip(table->file);
	}
	return 0;
}

static void enter(struct weft_av_table *table)
{
	pthread_mutex_lock(&table->mutex);
	replay(table);
}

/* Sets *number to what an insertion gets. */
static int publish(struct weft_av_table *table,
		   const struct weft_av_change *change, fi_addr_t *number)
{
	int ret = weft_av_file_lock(table->file);

	if (ret)
		return ret;
	ret = replay(table);
	*number = table->count;
	if (!ret && change->removed != FI_ADDR_NOTAVAIL &&
	    !in_use(table, change->removed))
		ret = -FI_EINVAL;
	if (!ret)
		ret = weft_av_file_append(table->file, change);
	weft_av_file_unlock(table->file);
	return ret ? ret : replay(table);
}

int weft_av_table_insert(struct weft_av_table *table,
			 const struct weft_name *name, fi_addr_t *number)
{
	const struct weft_av_change change = {FI_ADDR_NOTAVAIL, *name};
	int ret;

	pthread_mutex_lock(&table->mutex);
	ret = table->file ? publish(table, &change, number)
			  : insert(table, name, number);
	pthread_mutex_unlock(&table->mutex);
	return ret;
}

int weft_av_table_remove(struct weft_av_table *table, fi_addr_t number)
{
	const struct weft_av_change change = {.removed = number};
	int ret;

	pthread_mutex_lock(&table->mutex);
	ret = table->file && number != FI_ADDR_NOTAVAIL
		      ? publish(table, &change, &number)
		      : erase(table, number);
	pthread_mutex_unlock(&table->mutex);
	return ret;
}

uint64_t weft_av_table_generation(struct weft_av_table *table)
{
	if (table->file) {
		enter(table);
		pthread_mutex_unlock(&table->mutex);
	}
	return atomic_load(&table->generation);
}

bool weft_av_table_next_removed(struct weft_av_table *table, fi_addr_t *number,
				struct weft_name *name)
{
	uint32_t next;

	enter(table);
	next = *number == FI_ADDR_NOTAVAIL ? table->first_removed
					   : table->entries[*number].next;
	if (next != END) {
		*number = next;
		*name = table->entries[next].name;
	}
	pthread_mutex_unlock(&table->mutex);
	return next != END;
}

uint32_t weft_av_table_count(struct weft_av_table *table)
{
	uint32_t count;

	enter(table);
	count = table->count;
	pthread_mutex_unlock(&table->mutex);
	return count;
}

int weft_av_table_set_user_id(struct weft_av_table *table, fi_addr_t number,
			      fi_addr_t id)
{
	int ret = 0;

	enter(table);
	if (!in_use(table, number))
		ret = -FI_EINVAL;
	else if (table->user_ids || make_user_ids(table, table->capacity))
		table->user_ids[number] = id;
	else
		ret = -FI_ENOMEM;
	pthread_mutex_unlock(&table->mutex);
	return ret;
}

fi_addr_t weft_av_table_user_id(struct weft_av_table *table, fi_addr_t number)
{
	fi_addr_t id;

	pthread_mutex_lock(&table->mutex);
	id = table->user_ids && number < table->capacity
		     ? table->user_ids[number]
		     : default_id(table, number);
	pthread_mutex_unlock(&table->mutex);
	return id;
}

int weft_av_table_lookup(struct weft_av_table *table, fi_addr_t number,
			 struct weft_name *name)
{
	int ret = -FI_EINVAL;

	enter(table);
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

	enter(table);
	for (uint32_t number = table->capacity ? *bucket_of(table, name) : END;
	     number != END; number = table->entries[number].next)
		if (weft_name_equal(&table->entries[number].name, name))
			lowest = weft_min(lowest, number);
	pthread_mutex_unlock(&table->mutex);
	return lowest;
}
