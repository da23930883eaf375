/* The same calls on a created and on a dynamic window.  An allocated window
 * could bypass the provider through MPI's own shared memory. */
#include <stdint.h>
#include <stdlib.h>

#include "job.h"

enum {
	ROUNDS = 10,
	SUMS = 100
};

struct memory {
	int64_t tickets, owner, guarded;
	int sums[SUMS];
	int data[LARGEST + 1];
};

struct window {
	MPI_Win win;
	struct memory *memory;
	MPI_Aint *bases;
};

#define AT(window, peer, field)                                                \
	((window)->bases[peer] + (MPI_Aint)offsetof(struct memory, field))

static void put_and_get_between_fences(const struct window *w)
{
	int *local = ints(LARGEST);

	MPI_Win_fence(0, w->win);
	EACH_SIZE(count) {
		fill(local, count, rank + count);
		MPI_Put(local, count, MPI_INT, right, AT(w, right, data), count,
			MPI_INT, w->win);
		MPI_Win_fence(0, w->win);
		CHECK(filled(w->memory->data, count, left + count));
		CHECK(!w->memory->data[count]);
		fill(local, count, -1);
		MPI_Get(local, count, MPI_INT, right, AT(w, right, data), count,
			MPI_INT, w->win);
		MPI_Win_fence(0, w->win);
		CHECK(filled(local, count, rank + count));
	}
	MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
	free(local);
}

static void put_strided_to_neighbour(const struct window *w)
{
	MPI_Group world, origin, target;
	MPI_Datatype even;
	int local[SUMS];

	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, &left, &origin);
	MPI_Group_incl(world, 1, &right, &target);
	MPI_Type_vector(SUMS, 1, 2, MPI_INT, &even);
	MPI_Type_commit(&even);
	fill(local, SUMS, rank);
	fill(w->memory->data, 2 * SUMS, ranks);

	MPI_Win_post(origin, 0, w->win);
	MPI_Win_start(target, 0, w->win);
	MPI_Put(local, SUMS, MPI_INT, right, AT(w, right, data), 1, even,
		w->win);
	MPI_Win_complete(w->win);
	MPI_Win_wait(w->win);
	for (int i = 0; i < 2 * SUMS; i++)
		CHECK(w->memory->data[i] ==
		      (i % 2 ? value(ranks, i) : value(left, i / 2)));

	MPI_Type_free(&even);
	MPI_Group_free(&target);
	MPI_Group_free(&origin);
	MPI_Group_free(&world);
}

static int64_t total(int64_t mine)
{
	MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT64_T, MPI_SUM, WORLD);
	return mine;
}

/* All contend for rank 0's words: tickets are unique, and one swap wins. */
static void contend(const struct window *w)
{
	int64_t one = 1, nobody = 0, me = rank + 1, old, drawn = 0;
	int64_t tickets = (int64_t)ranks * ROUNDS;
	int local[SUMS];

	fill(local, SUMS, 0);
	MPI_Win_lock_all(0, w->win);
	for (int i = 0; i < ROUNDS; i++) {
		MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, AT(w, 0, tickets),
				 MPI_SUM, w->win);
		MPI_Win_flush(0, w->win);
		drawn += old;
	}
	MPI_Accumulate(local, SUMS, MPI_INT, 0, AT(w, 0, sums), SUMS, MPI_INT,
		       MPI_SUM, w->win);
	/* Open MPI 4.1 crashes in a swap on the caller's own rank, whatever the
	 * provider. */
	old = me;
	if (rank)
		MPI_Compare_and_swap(&me, &nobody, &old, MPI_INT64_T, 0,
				     AT(w, 0, owner), w->win);
	MPI_Win_flush_all(w->win);
	CHECK(total(drawn) == tickets * (tickets - 1) / 2);
	CHECK(total(old == nobody) == 1);

	MPI_Get_accumulate(NULL, 0, MPI_INT, local, SUMS, MPI_INT, 0,
			   AT(w, 0, sums), SUMS, MPI_INT, MPI_NO_OP, w->win);
	MPI_Win_unlock_all(w->win);
	for (int i = 0; i < SUMS; i++)
		CHECK(local[i] == ranks * value(0, i));
}

/* Returns the old value. */
static int64_t add_under_lock(const struct window *w, int64_t more)
{
	int64_t old, sum;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w->win);
	MPI_Get(&old, 1, MPI_INT64_T, 1, AT(w, 1, guarded), 1, MPI_INT64_T,
		w->win);
	MPI_Win_flush(1, w->win);
	sum = old + more;
	MPI_Put(&sum, 1, MPI_INT64_T, 1, AT(w, 1, guarded), 1, MPI_INT64_T,
		w->win);
	MPI_Win_unlock(1, w->win);
	return old;
}

static void exercise(const struct window *w)
{
	put_and_get_between_fences(w);
	put_strided_to_neighbour(w);
	MPI_Barrier(WORLD);
	contend(w);
	MPI_Barrier(WORLD);
	for (int i = 0; i < ROUNDS; i++)
		add_under_lock(w, 1);
	MPI_Barrier(WORLD);
	CHECK(add_under_lock(w, 0) == (int64_t)ranks * ROUNDS);
	MPI_Barrier(WORLD);
}

static void test_window(bool dynamic)
{
	struct window w = {.memory = calloc(1, sizeof(*w.memory)),
			   .bases = calloc((size_t)ranks, sizeof(*w.bases))};
	MPI_Aint base = 0;

	CHECK(w.memory && w.bases);
	if (dynamic) {
		MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
		MPI_Win_attach(w.win, w.memory, sizeof(*w.memory));
		MPI_Get_address(w.memory, &base);
	} else {
		MPI_Win_create(w.memory, sizeof(*w.memory), 1, MPI_INFO_NULL,
			       WORLD, &w.win);
	}
	MPI_Allgather(&base, 1, MPI_AINT, w.bases, 1, MPI_AINT, WORLD);
	exercise(&w);
	if (dynamic)
		MPI_Win_detach(w.win, w.memory);
	MPI_Win_free(&w.win);
	free(w.memory);
	free(w.bases);
}

void test_created_window(void)
{
	test_window(false);
}

void test_dynamic_window(void)
{
	test_window(true);
}

/* MPICH leaves atomics to the provider only under this hint. */
void test_summing_window(void)
{
	int64_t counter = 0, one = 1, old, drawn = 0;
	int64_t tickets = (int64_t)ranks * ROUNDS;
	MPI_Info hints;
	MPI_Win win;

	MPI_Info_create(&hints);
	MPI_Info_set(hints, "accumulate_ops", "same_op");
	MPI_Win_create(&counter, sizeof(counter), 1, hints, WORLD, &win);
	MPI_Info_free(&hints);
	MPI_Win_lock_all(0, win);
	for (int i = 0; i < ROUNDS; i++) {
		MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, 0, MPI_SUM, win);
		MPI_Win_flush(0, win);
		drawn += old;
	}
	MPI_Win_unlock_all(win);
	CHECK(total(drawn) == tickets * (tickets - 1) / 2);
	MPI_Win_free(&win);
}
