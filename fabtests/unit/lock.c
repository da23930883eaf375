/* The biased lock between real threads.  fabtests/model has its proof. */
#include "base/lock.h"

#include "unit.h"

enum {
	SEIZURES = 500,
	THREADS = 2,
	BURSTS = 20,
	BURST = 2 * WEFT_BIAS_STREAK,
};

struct guarded {
	struct weft_lock lock;
	volatile uint64_t count;
	uint64_t biased; /* entries without the mutex */
	atomic_int running;
};

/* Slowly, so that an overlap loses a step. */
static void step(struct guarded *guarded)
{
	uint64_t count = guarded->count;

	for (volatile int i = 0; i < 50; i++)
		continue;
	guarded->count = count + 1;
}

static void *seize_often(void *argument)
{
	struct guarded *guarded = argument;

	for (int i = 0; i < SEIZURES; i++) {
		weft_lock_seize(&guarded->lock);
		step(guarded);
		weft_lock_release(&guarded->lock);
		weft_nap(WEFT_US);
	}
	guarded->running--;
	return NULL;
}

static void *enter_often(void *argument)
{
	struct guarded *guarded = argument;

	for (int i = 0; i < SEIZURES; i++) {
		weft_lock_enter(&guarded->lock);
		step(guarded);
		weft_lock_leave(&guarded->lock);
		weft_nap(WEFT_US);
	}
	guarded->running--;
	return NULL;
}

/* Each burst is long enough to win the bias, unless another thread comes. */
static void *enter_in_bursts(void *argument)
{
	struct guarded *guarded = argument;

	for (int i = 0; i < BURSTS * BURST; i++) {
		weft_lock_enter(&guarded->lock);
		guarded->biased += !guarded->lock.by_mutex;
		step(guarded);
		weft_lock_leave(&guarded->lock);
		if (i % BURST == 0)
			weft_nap(WEFT_MS);
	}
	return NULL;
}

static void contend(bool biased, void *(*rival)(void *))
{
	struct guarded guarded = {.running = THREADS};
	pthread_t threads[THREADS];
	uint64_t entries = 0;

	weft_lock_init(&guarded.lock, biased);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(
			pthread_create(&threads[i], NULL, rival, &guarded), 0);
	for (; guarded.running; entries++) {
		weft_lock_enter(&guarded.lock);
		step(&guarded);
		weft_lock_leave(&guarded.lock);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(guarded.count, entries + THREADS * SEIZURES);
	weft_lock_destroy(&guarded.lock);
}

static void seizers_exclude_the_owner(void **state)
{
	if (!weft_membarrier_register(WEFT_BARRIER_PROCESS))
		skip();
	contend(true, seize_often);
}

static void anyone_may_enter_without_bias(void **state)
{
	contend(false, enter_often);
}

static void other_threads_exclude_the_owner(void **state)
{
	if (!weft_membarrier_register(WEFT_BARRIER_PROCESS))
		skip();
	contend(true, enter_often);
}

static void bias_changes_hands_safely(void **state)
{
	struct guarded guarded = {.count = 0};
	pthread_t threads[THREADS];

	if (!weft_membarrier_register(WEFT_BARRIER_PROCESS))
		skip();
	weft_lock_init(&guarded.lock, true);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL,
						enter_in_bursts, &guarded),
				 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(guarded.count, THREADS * BURSTS * BURST);
	weft_lock_destroy(&guarded.lock);
}

static void a_later_thread_earns_the_bias(void **state)
{
	struct guarded guarded = {.count = 0};
	pthread_t thread;

	if (!weft_membarrier_register(WEFT_BARRIER_PROCESS))
		skip();
	weft_lock_init(&guarded.lock, true);
	weft_lock_enter(&guarded.lock);
	weft_lock_leave(&guarded.lock);
	assert_int_equal(
		pthread_create(&thread, NULL, enter_in_bursts, &guarded), 0);
	pthread_join(thread, NULL);
	assert_int_equal(guarded.biased, BURSTS * BURST - WEFT_BIAS_STREAK - 1);
	assert_false(weft_lock_enter_fast(&guarded.lock));
	weft_lock_destroy(&guarded.lock);
}

static void bias_returns_after_a_seizure(void **state)
{
	struct weft_lock lock;

	if (!weft_membarrier_register(WEFT_BARRIER_PROCESS))
		skip();
	weft_lock_init(&lock, true);
	for (int i = 0; i < 2; i++) {
		assert_false(weft_lock_enter_fast(&lock));
		weft_lock_enter(&lock);
		assert_false(weft_lock_seize_by(&lock, weft_now() + WEFT_MS));
		weft_lock_leave(&lock);

		assert_true(weft_lock_enter_fast(&lock));
		assert_false(weft_lock_seize_by(&lock, weft_now() + WEFT_MS));
		weft_lock_leave_fast(&lock);
		assert_true(weft_lock_seize_by(&lock, 0));
		weft_lock_release(&lock);
	}
	weft_lock_destroy(&lock);
}

UNIT_MAIN(cmocka_unit_test(seizers_exclude_the_owner),
	  cmocka_unit_test(anyone_may_enter_without_bias),
	  cmocka_unit_test(other_threads_exclude_the_owner),
	  cmocka_unit_test(bias_changes_hands_safely),
	  cmocka_unit_test(a_later_thread_earns_the_bias),
	  cmocka_unit_test(bias_returns_after_a_seizure))
