#include "cm/av_table.h"

#include "unit.h"

enum {
	SLOTS = 300,
	NAMES = 200
};

static struct weft_name name_of(uint64_t endpoint)
{
	return (struct weft_name){.version = WEFT_NAME_VERSION,
				  .endpoint = endpoint};
}

/* The model is an array of endpoints by number, 0 where there is none. */
static fi_addr_t first_with(const uint64_t *model, uint64_t endpoint)
{
	for (fi_addr_t number = 0; number < SLOTS; number++)
		if (model[number] == endpoint)
			return number;
	return FI_ADDR_NOTAVAIL;
}

static void agrees_with_an_array(void **state)
{
	uint64_t model[SLOTS] = {0}, generation = 0;
	unsigned int seed = 1;
	struct weft_av_table table;

	weft_av_table_init(&table);
	for (int i = 0; i < 50000; i++) {
		struct weft_name name = name_of(1 + rand_r(&seed) % NAMES);
		fi_addr_t number = rand_r(&seed) % SLOTS;
		int known = model[number] ? 0 : -FI_EINVAL;
		struct weft_name found = {0};

		assert_int_equal(weft_av_table_find(&table, &name),
				 first_with(model, name.endpoint));
		assert_int_equal(weft_av_table_lookup(&table, number, &found),
				 known);
		assert_int_equal(found.endpoint, model[number]);
		assert_int_equal(weft_av_table_remove(&table, number), known);
		model[number] = 0;
		if (known || rand_r(&seed) % 8) {
			assert_int_equal(
				weft_av_table_insert(&table, &name, &number),
				0);
			assert_int_equal(number, first_with(model, 0));
			model[number] = name.endpoint;
		}
		assert_int_not_equal(table.generation, generation);
		generation = table.generation;
	}
	weft_av_table_destroy(&table);
}

static void wild_numbers_are_refused(void **state)
{
	struct weft_name name = name_of(1);
	struct weft_av_table table;
	fi_addr_t number;

	weft_av_table_init(&table);
	assert_int_equal(weft_av_table_insert(&table, &name, &number), 0);
	for (int bit = 0; bit < 64; bit++) {
		number = UINT64_C(1) << bit;
		assert_int_equal(weft_av_table_lookup(&table, number, &name),
				 -FI_EINVAL);
		assert_int_equal(weft_av_table_remove(&table, number),
				 -FI_EINVAL);
	}
	weft_av_table_destroy(&table);
}

UNIT_MAIN(cmocka_unit_test(agrees_with_an_array),
	  cmocka_unit_test(wild_numbers_are_refused))
