/* Sends, receives, probes and cancels. */
#include <pthread.h>
#include <stdlib.h>

#include "job.h"

enum {
	FLOOD = 1000,
	THREADS = 3
};

typedef int start_send(const void *, int, MPI_Datatype, int, int, MPI_Comm,
		       MPI_Request *);

static bool describes(const MPI_Status *status, int source, int tag, int count)
{
	int received;

	MPI_Get_count(status, MPI_INT, &received);
	return status->MPI_SOURCE == source && status->MPI_TAG == tag &&
	       received == count;
}

/* Every size goes once round the ring. */
static void ring(start_send *send, MPI_Comm comm, int tag)
{
	int *out = ints(LARGEST), *in = ints(LARGEST + 1);
	MPI_Request request;
	MPI_Status status;

	EACH_SIZE(count) {
		fill(out, count, rank + tag + count);
		in[count] = -1;
		send(out, count, MPI_INT, right, tag, comm, &request);
		MPI_Recv(in, count + 1, MPI_INT, left, tag, comm, &status);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		CHECK(describes(&status, left, tag, count));
		CHECK(filled(in, count, left + tag + count) && in[count] == -1);
	}
	free(out);
	free(in);
}

/* All are sent before any is received, and none may overtake another. */
static void flood_keeps_order(void)
{
	static MPI_Request requests[FLOOD];
	int *out = ints(LARGEST), *in = ints(LARGEST);
	MPI_Status status;

	fill(out, LARGEST, rank);
	for (int i = 0; i < FLOOD; i++)
		MPI_Isend(out, i % 100 ? i : 40 * i, MPI_INT, right, i % 7,
			  WORLD, &requests[i]);
	for (int i = 0; i < FLOOD; i++) {
		int count = i % 100 ? i : 40 * i;

		MPI_Recv(in, LARGEST, MPI_INT, i % 2 ? left : MPI_ANY_SOURCE,
			 i % 3 ? MPI_ANY_TAG : i % 7, WORLD, &status);
		CHECK(describes(&status, left, i % 7, count));
		CHECK(filled(in, count, left));
	}
	for (int i = 0; i < FLOOD; i++)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
	MPI_Barrier(WORLD);
	free(out);
	free(in);
}

/* One tag from everybody, self included, received in the reverse order. */
static void sources_stay_apart(void)
{
	MPI_Request *requests = calloc((size_t)ranks, sizeof(*requests));
	int in;

	CHECK(requests);
	for (int peer = 0; peer < ranks; peer++)
		MPI_Isend(&rank, 1, MPI_INT, peer, 9, WORLD, requests + peer);
	for (int peer = ranks - 1; peer >= 0; peer--) {
		MPI_Recv(&in, 1, MPI_INT, peer, 9, WORLD, MPI_STATUS_IGNORE);
		CHECK(in == peer);
	}
	for (int peer = 0; peer < ranks; peer++)
		MPI_Wait(requests + peer, MPI_STATUS_IGNORE);
	free(requests);
}

static void synchronous_send_waits(void)
{
	MPI_Request request;
	int done, in;

	MPI_Issend(&rank, 1, MPI_INT, right, 1, WORLD, &request);
	MPI_Barrier(WORLD);
	MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	CHECK(!done);
	MPI_Barrier(WORLD);
	MPI_Recv(&in, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(in == left);
}

static void truncation_is_reported(int count)
{
	int *out = ints((size_t)count), *in = ints((size_t)count), class;
	MPI_Request request;
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
	fill(out, count, rank);
	MPI_Isend(out, count, MPI_INT, right, 0, comm, &request);
	MPI_Error_class(MPI_Recv(in, count / 2, MPI_INT, left, 0, comm,
				 MPI_STATUS_IGNORE),
			&class);
	CHECK(class == MPI_ERR_TRUNCATE && !in[count / 2]);
	CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
	MPI_Comm_free(&comm);
	free(out);
	free(in);
}

void test_point_to_point(void)
{
	ring(MPI_Isend, WORLD, 1);
	ring(MPI_Issend, WORLD, 2);
	MPI_Barrier(WORLD);
	flood_keeps_order();
	sources_stay_apart();
	synchronous_send_waits();
}

void test_truncation(void)
{
	truncation_is_reported(10);
	truncation_is_reported(LARGEST);
}

/* A claimed message is hidden from probes, and the one behind it is not. */
static void probe_and_claim(const int *out, int *in, int count)
{
	MPI_Request first, second;
	MPI_Message message;
	MPI_Status status;
	int found;

	MPI_Isend(out, count, MPI_INT, right, 5, WORLD, &first);
	MPI_Isend(out, count / 2, MPI_INT, right, 5, WORLD, &second);
	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	CHECK(describes(&status, left, 5, count));
	MPI_Iprobe(left, 6, WORLD, &found, &status);
	CHECK(!found);
	MPI_Mprobe(left, 5, WORLD, &message, &status);
	CHECK(describes(&status, left, 5, count));
	MPI_Probe(left, 5, WORLD, &status);
	CHECK(describes(&status, left, 5, count / 2));

	fill(in, count, -1);
	MPI_Recv(in, count, MPI_INT, left, 5, WORLD, &status);
	CHECK(filled(in, count / 2, left));
	MPI_Mrecv(in, count, MPI_INT, &message, &status);
	CHECK(filled(in, count, left));
	MPI_Wait(&first, MPI_STATUS_IGNORE);
	MPI_Wait(&second, MPI_STATUS_IGNORE);
}

void test_probe(void)
{
	int *out = ints(LARGEST), *in = ints(LARGEST);

	fill(out, LARGEST, rank);
	EACH_SIZE(count)
		probe_and_claim(out, in, count);
	free(out);
	free(in);
}

static bool cancel(MPI_Request *request)
{
	MPI_Status status;
	int cancelled;

	MPI_Cancel(request);
	MPI_Wait(request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	return cancelled;
}

/* The message skips the cancelled receives and lands in the one behind them. */
void test_cancel(void)
{
	MPI_Request exact, wild, kept;
	int untouched = -1, in = -1;

	MPI_Irecv(&untouched, 1, MPI_INT, left, 3, WORLD, &exact);
	MPI_Irecv(&untouched, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
		  &wild);
	MPI_Irecv(&in, 1, MPI_INT, left, 3, WORLD, &kept);
	CHECK(cancel(&exact));
	CHECK(cancel(&wild));
	MPI_Barrier(WORLD);
	MPI_Send(&rank, 1, MPI_INT, right, 3, WORLD);
	for (int done = 0; !done;)
		MPI_Request_get_status(kept, &done, MPI_STATUS_IGNORE);
	CHECK(!cancel(&kept));
	CHECK(in == left && untouched == -1);
}

struct thread {
	pthread_t id;
	MPI_Comm comm;
	int tag;
};

static void *converse(void *argument)
{
	const struct thread *thread = argument;
	int sum;

	ring(MPI_Isend, WORLD, thread->tag);
	ring(MPI_Issend, thread->comm, 0);
	MPI_Allreduce(&thread->tag, &sum, 1, MPI_INT, MPI_SUM, thread->comm);
	CHECK(sum == thread->tag * ranks);
	return NULL;
}

void test_threads(void)
{
	struct thread threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		threads[i].tag = 100 + i;
		MPI_Comm_dup(WORLD, &threads[i].comm);
	}
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i].id, NULL, converse,
				      &threads[i]));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i].id, NULL);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&threads[i].comm);
}

/* Every send is started before the barrier, and every receive after it. */
static void sends_wait_out_a_barrier(int sends, int count)
{
	MPI_Request *requests = calloc((size_t)sends, sizeof(*requests));
	int *data = ints((size_t)sends + (size_t)count);

	CHECK(requests);
	for (int i = 0; !rank && i < sends; i++)
		data[i] = i;
	for (int i = 0; !rank && i < sends; i++)
		MPI_Isend(data + i, count, MPI_INT, 1, 0, WORLD, &requests[i]);
	MPI_Barrier(WORLD);
	for (int i = 0; rank == 1 && i < sends; i++) {
		MPI_Recv(data, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
		CHECK(data[0] == i);
	}
	for (int i = 0; !rank && i < sends; i++)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
	free(requests);
	free(data);
}

void test_many_sends(void)
{
	sends_wait_out_a_barrier(17000, 10000);
	sends_wait_out_a_barrier(100000, 250);
}

/* Open MPI's mtl ofi gets this wrong on every provider. */
void test_matched_datatypes(void)
{
	int out[] = {1, 2, 3}, in[6] = {0};
	MPI_Datatype strided;
	MPI_Message message;
	MPI_Request request;

	MPI_Type_vector(3, 1, 2, MPI_INT, &strided);
	MPI_Type_commit(&strided);
	MPI_Isend(out, 3, MPI_INT, right, 0, WORLD, &request);
	MPI_Mprobe(left, 0, WORLD, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(in, 1, strided, &message, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Type_free(&strided);
	CHECK(in[0] == 1 && in[2] == 2 && in[4] == 3);
}
