/*
 * mpirun -n 2 --bind-to none threaded_put [--threads N] [--windows N]
 *
 * The rate at which the threads of rank 0 put 8 bytes to rank 1, a window of
 * puts and then a flush, in four arrangements of domains and endpoints.
 */
#include <err.h>
#include <getopt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "team.h"

enum {
	SENDER,
	RECEIVER,
	WINDOW = 64,
	THREADS_MAX = 64
};

static const struct arrangement {
	const char *name;
	enum fi_threading threading;
	bool own_domain;
	bool own_endpoint[2]; /* at the sender, and at the receiver */
} arrangements[] = {
	{"a domain per thread", FI_THREAD_DOMAIN, true, {true, true}},
	{"an endpoint per thread", FI_THREAD_COMPLETION, false, {true, true}},
	{"one shared endpoint", FI_THREAD_SAFE, false, {false, false}},
	{"one endpoint at the receiver",
	 FI_THREAD_COMPLETION,
	 false,
	 {true, false}},
};

/* A thread that does not own its domain or endpoint has the first thread's. */
static struct thread {
	pthread_t id;
	struct domain domain;
	struct endpoint endpoint;
	struct region slots;
} threads[THREADS_MAX];

static size_t thread_count = 2, windows = 2000;

static uint64_t value(const struct thread *thread, size_t window, size_t slot)
{
	return ((window + 1) * THREADS_MAX + (thread - threads)) * WINDOW +
	       slot;
}

static void *put(void *argument)
{
	const struct thread *thread = argument;
	const struct endpoint *endpoint = &thread->endpoint;

	for (size_t window = 0; window < windows; window++) {
		for (size_t slot = 0; slot < WINDOW; slot++) {
			uint64_t word = value(thread, window, slot);

			START(endpoint, fi_inject_write(endpoint->fid, &word,
							sizeof(word), RECEIVER,
							slot * sizeof(word),
							thread->slots.key));
		}
		CHECK(endpoint->ops->flush(endpoint->fid, RECEIVER));
	}
	return NULL;
}

static void open_all(const struct arrangement *how)
{
	for (size_t i = 0; i < thread_count; i++) {
		struct thread *thread = &threads[i];
		struct endpoint *endpoint = &thread->endpoint;

		*thread = threads[0];
		if (!i || how->own_domain)
			domain_open(&thread->domain, how->threading);
		if (!i || how->own_endpoint[rank])
			endpoint_open(endpoint, &thread->domain);
		if (!i || how->own_endpoint[SENDER])
			endpoint_join(endpoint);
		thread->slots = region_allocate(&thread->domain,
						WINDOW * sizeof(uint64_t));
		/* Keeps the handshake out of the rate. */
		if (rank == SENDER)
			CHECK(endpoint->ops->connect(endpoint->fid, RECEIVER));
	}
}

static void close_all(const struct arrangement *how)
{
	for (size_t i = thread_count; i--;) {
		if (!i || how->own_endpoint[rank])
			endpoint_close(&threads[i].endpoint);
		CHECK(fi_close(&threads[i].slots.mr->fid));
		if (!i || how->own_domain)
			domain_close(&threads[i].domain);
	}
}

static void measure(const struct arrangement *how)
{
	double start = seconds();

	for (size_t i = 0; i < thread_count; i++)
		if (pthread_create(&threads[i].id, NULL, put, &threads[i]))
			errx(EXIT_FAILURE, "cannot start a thread");
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(threads[i].id, NULL);
	printf("%-30s %9.3f million puts/s\n", how->name,
	       (double)(thread_count * windows * WINDOW) / 1e6 /
		       (seconds() - start));
}

static size_t count_wrong(void)
{
	size_t wrong = 0;

	for (size_t i = 0; i < thread_count; i++) {
		const uint64_t *slots = threads[i].slots.memory;

		for (size_t slot = 0; slot < WINDOW; slot++)
			wrong += slots[slot] !=
				 value(&threads[i], windows - 1, slot);
	}
	return wrong;
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"threads", required_argument, NULL, 't'},
		{"windows", required_argument, NULL, 'w'},
		{0}};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) > '?') {
		if (option == 't')
			thread_count =
				parse_number("threads", optarg, THREADS_MAX);
		else
			windows = parse_number("windows", optarg, 1000000000);
	}
	if (option != -1 || optind < argc)
		errx(EXIT_USAGE,
		     "usage: threaded_put [--threads N] [--windows N]");
}

int main(int argc, char **argv)
{
	size_t wrong = 0;
	int status;

	parse_options(argc, argv);
	team_start();
	if (ranks != 2)
		errx(EXIT_USAGE, "launch exactly two processes");
	for (size_t i = 0; i < sizeof(arrangements) / sizeof(*arrangements);
	     i++) {
		open_all(&arrangements[i]);
		if (rank == SENDER)
			measure(&arrangements[i]);
		MPI_Barrier(MPI_COMM_WORLD);
		if (rank == RECEIVER)
			wrong += count_wrong();
		close_all(&arrangements[i]);
	}
	status = team_finish(wrong);
	if (!status && !rank)
		printf("every slot holds its last put\n");
	return status;
}
