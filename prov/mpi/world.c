#include "world.h"

#include <sys/random.h>
#include <unistd.h>

#include "conn.h"
#include "dial.h"
#include "drain_thread.h"
#include "job.h"
#include "stream.h"
#include "window.h"

enum {
	NAP_MICROSECONDS = 100,
	/* A plain program is held up for this fraction of the timeout.  A late
	 * rank may be waiting for it. */
	PATIENCE_DIVISOR = 8,
};

struct world world;

/* What every rank has. */
struct agreement {
	bool window, cuda;
};

static struct {
	int status;
	char why[WEFT_REASON_SIZE];
} outcome;

/* A collective request cannot be cancelled, so after a timeout it stays, and
 * its buffers must be static. */
static int wait_for_ranks(MPI_Request *request, char *why)
{
	uint64_t deadline = weft_now() + world.settings.timeout;

	do {
		int done, code = MPI_Test(request, &done, MPI_STATUS_IGNORE);

		if (code)
			return explain_mpi(why, "joining the other ranks",
					   code);
		if (done)
			return 0;
		usleep(NAP_MICROSECONDS);
	} while (weft_now() < deadline);
	return weft_explain(
		why, -FI_ETIMEDOUT,
		"some rank did not join within %g s: every rank of "
		"MPI_COMM_WORLD must insert an address or poll, on an "
		"endpoint with mpi in FI_WEFT_TRANSPORT, between the same "
		"two collectives (FI_WEFT_TIMEOUT sets the wait)",
		(double)world.settings.timeout / WEFT_SECOND);
}

static int duplicate_world(char *why)
{
	MPI_Request request;
	int code = MPI_Comm_idup(MPI_COMM_WORLD, &world.stream, &request);
	int status;

	if (code)
		return explain_mpi(why, "MPI_Comm_idup", code);
	status = wait_for_ranks(&request, why);
	if (status)
		return status;
	MPI_Comm_set_errhandler(world.stream, MPI_ERRORS_RETURN);
	MPI_Comm_set_name(world.stream, "weft");
	MPI_Comm_rank(world.stream, &world.rank);
	MPI_Comm_size(world.stream, &world.size);
	return 0;
}

/* Also shows that no rank has given up, so blocking calls are safe after it. */
static int agree(struct agreement *agreed, char *why)
{
	static struct {
		uint64_t token, window, mixed, unmixed, cuda;
	} least;
	MPI_Request request;
	int code, status;

	if (getentropy(&least.token, sizeof(least.token)))
		least.token = weft_now();
	least.token >>= 1; /* some libraries compare as signed */
	least.window = world.settings.window;
	least.mixed = world.settings.mixed_atomics;
	least.unmixed = !least.mixed;
	least.cuda = world.settings.cuda && library_has_cuda();
	code = MPI_Iallreduce(MPI_IN_PLACE, &least,
			      sizeof(least) / sizeof(uint64_t), MPI_UINT64_T,
			      MPI_MIN, world.stream, &request);
	if (code)
		return explain_mpi(why, "MPI_Iallreduce", code);
	status = wait_for_ranks(&request, why);
	if (status)
		return status;
	world.token = least.token;
	agreed->window = least.window && (least.mixed || least.unmixed);
	agreed->cuda = least.cuda;
	return 0;
}

/* Until all ranks have come this far, sends still leave and dials are refused
 * at once.  MPI_Finalize would wait for them anyway. */
static void outlast_ranks(void)
{
	MPI_Request request;
	int done = 0;

	if (MPI_Ibarrier(world.bodies, &request))
		return;
	while (!MPI_Test(&request, &done, MPI_STATUS_IGNORE) && !done) {
		stream_drain();
		world_unlock();
		usleep(10 * NAP_MICROSECONDS);
		world_lock();
	}
	stream_drain();
}

static void close_locked(void)
{
	conn_end_all();
	world.active = false;
	outlast_ranks();
	stream_close();
	window_close();
	MPI_Comm_free(&world.bodies);
	MPI_Comm_free(&world.stream);
}

static void world_leave(void)
{
	world_lock();
	if (world.active)
		close_locked();
	world_unlock();
}

/* MPI_Finalize, whoever calls it, first deletes MPI_COMM_SELF's attributes. */
static int on_finalise(MPI_Comm self, int keyval, void *value, void *extra)
{
	world_leave();
	return MPI_SUCCESS;
}

static void leave_at_finalise(void)
{
	int keyval;

	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalise, &keyval,
			       NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
	MPI_Comm_free_keyval(&keyval);
}

static int open_collectively(struct agreement *agreed, char *why)
{
	int code, status = duplicate_world(why);

	if (!status)
		status = agree(agreed, why);
	if (status)
		return status;
	code = MPI_Comm_dup(world.stream, &world.bodies);
	if (code)
		return explain_mpi(why, "MPI_Comm_dup", code);
	agreed->window = window_open(agreed->window);
	return stream_open(why);
}

static int activate(char *why)
{
	leave_at_finalise();
	world.active = true;
	if (job_get()->rank != world.rank)
		return weft_explain(
			why, -FI_EINVAL,
			"the launcher's environment says rank %d but MPI "
			"says %d: call MPI_Init before fi_enable",
			job_get()->rank, world.rank);
	return stream_reserve(world.open_count, why);
}

static void join_ranks(int init_code)
{
	struct agreement agreed = {0};
	int status =
		init_code ? weft_explain(outcome.why, -FI_EIO,
					 "MPI_Init_thread failed with code %d",
					 init_code)
			  : open_collectively(&agreed, outcome.why);

	world_lock();
	world.settings.window = agreed.window;
	world.cuda = agreed.window && agreed.cuda;
	outcome.status = status ? status : activate(outcome.why);
	world.joining = false;
	dial_deferred();
	drain_thread_resume();
	world_unlock();
}

static void join_once(void)
{
	static const struct duties duties = {join_ranks, world_leave};
	const struct settings *settings = &world.settings;
	int status = library_settings(&world.settings, outcome.why);

	job_get(); /* before MPI_Init changes the environment */
	world.joining = true;
	if (!status && library_running())
		join_ranks(MPI_SUCCESS);
	else if (!status)
		status = library_start(
			settings, &duties,
			settings->timeout /
				(settings->threads ? 1 : PATIENCE_DIVISOR),
			outcome.why);
	if (status) {
		outcome.status = status;
		world.joining = false;
	}
}

int world_check(char *why)
{
	if (world.joining)
		return weft_explain(
			why, -FI_ETIMEDOUT,
			"some rank did not join MPI_Init within %g s: "
			"every process of the job must use an endpoint "
			"with mpi in FI_WEFT_TRANSPORT (FI_WEFT_TIMEOUT "
			"sets the wait)",
			(double)world.settings.timeout / WEFT_SECOND);
	if (outcome.status)
		return weft_explain(why, outcome.status, "%s", outcome.why);
	if (!world.active)
		return weft_explain(why, -FI_ESHUTDOWN,
				    "this process has finalised MPI");
	return 0;
}

int world_join(char *why)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int status;

	pthread_once(&once, join_once);
	world_lock();
	status =
		world.joining && !world.settings.threads ? 0 : world_check(why);
	world_unlock();
	return status;
}

int world_await(char *why)
{
	uint64_t deadline = weft_now() + world.settings.timeout;
	int status;

	world_lock();
	while (world.joining && weft_now() < deadline) {
		world_unlock();
		usleep(10 * NAP_MICROSECONDS);
		world_lock();
	}
	status = world_check(why);
	world_unlock();
	return status;
}
