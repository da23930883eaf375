/*
 * Ping-pongs of matrix layouts on Weft and of the same datatypes on MPI.  The
 * two take turns in one pair of processes and on the same buffers, so each
 * round compares them on like placement.  util/compare-layouts runs it.
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../perf-mpi/placement.h"
#include "matrix.h"
#include "pair.h"

enum {
	ROUNDS_MAX = 1000,
	GAP = -1,
};

struct side {
	struct matrix matrix;
	double *values, *expected;
	size_t size; /* of each of those */
	struct fi_weft_layout *layout;
	MPI_Datatype type;
	size_t bytes, trips;
};

int meet_rank;

static size_t sample_bytes; /* each way, roughly */
static struct pair pair;
static struct fi_weft_layout_ops *ops;

void meet_swap(void *bytes, size_t size)
{
	MPI_Sendrecv_replace(bytes, (int)size, MPI_BYTE, !meet_rank, 0,
			     !meet_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static MPI_Datatype indexed_type(const struct fi_weft_pattern *pattern,
				 MPI_Datatype item)
{
	int *blocks = allocate(2 * pattern->count * sizeof(int));
	int *offsets = blocks + pattern->count;
	MPI_Datatype type;

	for (size_t i = 0; i < pattern->count; i++) {
		blocks[i] = (int)pattern->blocks[i];
		offsets[i] = (int)pattern->offsets[i];
	}
	MPI_Type_indexed((int)pattern->count, blocks, offsets, item, &type);
	free(blocks);
	return type;
}

/* Messages hold one matrix, so the outermost extent does not matter. */
static MPI_Datatype type_of(const struct fi_weft_pattern *pattern)
{
	MPI_Datatype item =
		pattern->inner ? type_of(pattern->inner) : MPI_DOUBLE;
	int count = (int)pattern->count, block = (int)pattern->block;
	MPI_Datatype type;

	if (pattern->type == FI_WEFT_CONTIGUOUS)
		MPI_Type_contiguous(count, item, &type);
	else if (pattern->type == FI_WEFT_VECTOR)
		MPI_Type_vector(count, block, (int)pattern->stride, item,
				&type);
	else if (pattern->type == FI_WEFT_BYTE_VECTOR)
		MPI_Type_create_hvector(count, block, pattern->stride, item,
					&type);
	else
		type = indexed_type(pattern, item);
	if (pattern->inner)
		MPI_Type_free(&item);
	return type;
}

static void open_side(struct side *side, enum matrix_part part, size_t length)
{
	struct matrix_size size = {length, length, 2 * length, 1};
	struct fi_weft_layout_attr attr = {.size = sizeof(attr)};

	matrix_describe(&side->matrix, part, &size);
	side->size = side->matrix.doubles * sizeof(double);
	side->values = allocate(side->size);
	side->expected = allocate(side->size);
	matrix_number(&side->matrix, GAP, side->expected);
	CHECK(ops->commit(&side->matrix.pattern, &side->layout, NULL));
	CHECK(ops->query(side->layout, &attr));
	side->bytes = attr.bytes;
	side->trips = 1 + sample_bytes / (attr.bytes + 4096);
	side->type = type_of(&side->matrix.pattern);
	MPI_Type_commit(&side->type);
}

static void close_side(struct side *side)
{
	MPI_Type_free(&side->type);
	ops->release(side->layout);
	free(side->values);
	free(side->expected);
}

static void weft_turn(const struct side *side, bool sending)
{
	struct fi_weft_msg msg = {.local = {side->values, side->layout, 1},
				  .addr = pair.peer};

	POST(&pair,
	     (sending ? ops->send : ops->recv)(pair.ep, &msg, FI_TAGGED));
	pair_wait(&pair);
}

static void mpi_turn(const struct side *side, bool sending)
{
	if (sending)
		MPI_Send(side->values, 1, side->type, !meet_rank, 0,
			 MPI_COMM_WORLD);
	else
		MPI_Recv(side->values, 1, side->type, !meet_rank, 0,
			 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* One round trip in which each receiver starts from nothing but gaps. */
static void verify(struct side *side, void (*turn)(const struct side *, bool))
{
	memcpy(side->values, side->expected, side->size);
	for (int sender = 0; sender < 2; sender++) {
		for (size_t i = 0;
		     sender != meet_rank && i < side->matrix.doubles; i++)
			side->values[i] = GAP;
		turn(side, sender == meet_rank);
	}
	pair_compare(&pair, side->values, side->expected, side->size);
}

/* GB/s each way, after one round trip to warm up. */
static double sample(const struct side *side,
		     void (*turn)(const struct side *, bool))
{
	double start = 0;

	for (size_t i = 0; i <= side->trips; i++) {
		turn(side, meet_rank == 0);
		turn(side, meet_rank == 1);
		if (i == 0)
			start = seconds();
	}
	return 2e-9 * (double)(side->trips * side->bytes) / (seconds() - start);
}

static int ascending(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* Leaves the values sorted. */
static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), ascending);
	return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

struct rounds {
	double weft[ROUNDS_MAX], mpi[ROUNDS_MAX], ratio[ROUNDS_MAX];
	size_t count;
};

static void print_row(const char *name, size_t length, struct rounds *rounds,
		      int placement)
{
	size_t count = rounds->count;
	double middle = median(rounds->ratio, count);

	printf("%-19s %6zu %9.2f %9.2f %6.2f  %.2f to %.2f  %-5s %6zu\n", name,
	       length, median(rounds->weft, count), median(rounds->mpi, count),
	       middle, rounds->ratio[0], rounds->ratio[count - 1],
	       placement_names[placement], count);
	fflush(stdout);
}

static void compare(const struct matrix_pairing *pairing, size_t length,
		    size_t count)
{
	static struct rounds placed[PLACEMENTS];
	static struct side side;

	memset(placed, 0, sizeof(placed));
	open_side(&side, pairing->part[meet_rank], length);
	verify(&side, weft_turn);
	verify(&side, mpi_turn);
	for (size_t i = 0; i < count; i++) {
		double before = placement_probe(meet_rank);
		double weft = sample(&side, weft_turn);
		double mpi = sample(&side, mpi_turn);
		struct rounds *rounds = &placed[placement_of(
			before, placement_probe(meet_rank))];

		rounds->weft[rounds->count] = weft;
		rounds->mpi[rounds->count] = mpi;
		rounds->ratio[rounds->count++] = weft / mpi;
	}
	for (int place = 0; meet_rank == 0 && place < PLACEMENTS; place++)
		if (placed[place].count)
			print_row(pairing->name, length, &placed[place], place);
	close_side(&side);
}

int main(int argc, char **argv)
{
	char library[MPI_MAX_LIBRARY_VERSION_STRING];
	int ranks, length;

	if (argc < 4)
		errx(EXIT_USAGE, "usage: mpirun -n 2 %s ROUNDS MIB LENGTH...",
		     *argv);
	size_t rounds = parse_number("rounds", argv[1], ROUNDS_MAX);

	sample_bytes = parse_number("volume", argv[2], 1 << 20) << 20;
	for (int i = 3; i < argc; i++)
		parse_number("length", argv[i], MATRIX_LENGTH_MAX);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &meet_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2)
		errx(EXIT_USAGE, "launch exactly two processes");
	placement_open();
	pair_open(&pair, &device_host, FI_TAGGED);
	CHECK(fi_open_ops(&pair.ep->fid, FI_WEFT_LAYOUT_OPS, 0, (void **)&ops,
			  NULL));
	MPI_Get_library_version(library, &length);
	if (meet_rank == 0)
		printf("MPI is %.*s\n%-19s length Weft GB/s  MPI GB/s  ratio  "
		       "range         cores rounds\n",
		       (int)strcspn(library, ",\n"), library, "pairing");
	for (int i = 3; i < argc; i++) {
		for (const struct matrix_pairing *p = matrix_pairings; p->name;
		     p++)
			compare(p,
				parse_number("length", argv[i],
					     MATRIX_LENGTH_MAX),
				rounds);
	}
	pair_close(&pair);
	placement_close();
	MPI_Finalize();
	return EXIT_SUCCESS;
}
