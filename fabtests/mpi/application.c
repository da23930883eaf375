/* A program that uses both MPI and Weft.  `run` launches it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>
#include <rdma/fi_endpoint.h>

#include "node.h"

static struct party party;
static int errors_handled;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type. */
static void count_error(MPI_Comm *comm, int *code, ...)
{
	errors_handled++;
}

static void require_handler(MPI_Comm comm, MPI_Errhandler expected)
{
	MPI_Errhandler handler;

	MPI_Comm_get_errhandler(comm, &handler);
	REQUIRE(handler == expected);
	MPI_Errhandler_free(&handler);
}

/* A wildcard receive stays posted on MPI_COMM_WORLD all through Weft's traffic,
 * and must match only the application's own message. */
static void traffic_beside_receive(struct node *node)
{
	int next = (party.index + 1) % party.size, sender = -1, done;
	MPI_Request request;
	MPI_Status status;

	MPI_Irecv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
		  MPI_COMM_WORLD, &request);
	traffic_all(node);
	MPI_Test(&request, &done, &status);
	REQUIRE(!done);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Send(&party.index, 1, MPI_INT, next, 7, MPI_COMM_WORLD);
	MPI_Wait(&request, &status);
	REQUIRE(status.MPI_TAG == 7 &&
		(sender + 1) % party.size == party.index);
}

static void share_mpi(int level)
{
	MPI_Errhandler handler;
	struct node node;
	int provided, after;

	MPI_Init_thread(NULL, NULL, level, &provided);
	MPI_Comm_create_errhandler(count_error, &handler);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
	node_enable(&node, &party, "main", FI_FORMAT_UNSPEC);
	REQUIRE((node.info->domain_attr->data_progress == FI_PROGRESS_AUTO) ==
		(provided == MPI_THREAD_MULTIPLE));
	node_insert_all(&node);
	traffic_beside_receive(&node);

	MPI_Query_thread(&after);
	REQUIRE(after == provided);
	require_handler(MPI_COMM_WORLD, handler);
	require_handler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
	REQUIRE(!errors_handled);
	MPI_Errhandler_free(&handler);

	/* The endpoint, and its service thread if any, outlive MPI. */
	MPI_Finalize();
	REQUIRE(fi_send(node.ep, "", 1, NULL, 0, NULL) || node_wait(&node));
	node_close(&node);
}

/* Weft initialises MPI, at a level that lets the program use it too. */
static void join_later(void)
{
	struct node node;
	int level;

	node_enable(&node, &party, "main", FI_FORMAT_UNSPEC);
	node_insert_all(&node);
	MPI_Query_thread(&level);
	REQUIRE(level == MPI_THREAD_MULTIPLE);
	traffic_beside_receive(&node);
	node_close(&node);
}

/* Process 1 uses MPI but never Weft.  MPI must still work afterwards. */
static void absent_rank(void)
{
	struct node node;
	int sum = 0;

	MPI_Init(NULL, NULL);
	if (party.index == 0) {
		struct party alone = {party.folder, 0, 1};

		node_enable(&node, &alone, "main", FI_FORMAT_UNSPEC);
		node_insert_all(&node);
		node_send_in_vain(&node, 0);
		node_close(&node);
	}
	MPI_Allreduce(&party.size, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	REQUIRE(sum == party.size * party.size);
	MPI_Finalize();
}

/* Process 1 closes its endpoint and makes no MPI call while process 0 sends. */
static void silent_rank(void)
{
	struct node node;

	MPI_Init(NULL, NULL);
	node_enable(&node, &party, "main", FI_FORMAT_UNSPEC);
	node_insert_all(&node);
	if (party.index == 0) {
		party_await(&party, "closed", 1);
		node_send_in_vain(&node, 1);
	}
	node_close(&node);
	party_announce(&party, "closed");
	party_await(&party, "closed", 0);
	MPI_Finalize();
}

/* Only MPI calls libfabric. */
static void only_mpi(void)
{
	int value = party.index ? 0 : 42;

	MPI_Init(NULL, NULL);
	MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
	REQUIRE(value == 42);
	MPI_Finalize();
}

int main(int argc, char **argv)
{
	party = party_from(argc, argv);
	if (!strcmp(argv[1], "single"))
		share_mpi(MPI_THREAD_SINGLE);
	else if (!strcmp(argv[1], "multiple"))
		share_mpi(MPI_THREAD_MULTIPLE);
	else if (!strcmp(argv[1], "later"))
		join_later();
	else if (!strcmp(argv[1], "absent-rank"))
		absent_rank();
	else if (!strcmp(argv[1], "silent-rank"))
		silent_rank();
	else if (!strcmp(argv[1], "only-mpi"))
		only_mpi();
	else
		REQUIRE(!"the scenario exists");
	fprintf(stderr, "process %d passed\n", party.index);
	return 0;
}
