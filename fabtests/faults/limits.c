/*
 * Rank 0 runs short of something.  Each case repeats an endpoint's whole life
 * with a little more of it every time, so that each step is once the one that
 * fails.  Every call must return, and every operation end, on both sides.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../conformance/extension.h"
#include "allocator.h"
#include "bare.h"
#include "scene.h"

#define LIMITS(title) TEST(limits, title, 2, .weft_only = true, .fatal = true)

enum {
	ACCESSES = 4,
	NOBODY = 65534
};

struct life {
	struct node node;
	struct region region;
	struct op ops[4];
	int status; /* the first failure */
	char text[512];
};

/* Made beforehand: the test itself must not run short. */
static char *pattern, *landing, *exposed;

static void note_failure(struct life *life, ssize_t status)
{
	if (!life->status)
		life->status = (int)status;
}

static void reap(struct life *life, unsigned int *turns)
{
	struct completion completion;

	while (bare_poll(&life->node, &completion)) {
		struct op *op = completion.entry.op_context;

		/* A report of lost messages has no context. */
		CHECK(op ? !op->done : completion.entry.err);
		if (op)
			op->done = true;
		if (completion.entry.err && !life->status)
			memcpy(life->text, completion.text, sizeof(life->text));
		note_failure(life, -completion.entry.err);
	}
	test_pause(turns, "an operation to end");
}

static void post(struct life *life, int slot, struct op op)
{
	ssize_t status = life->status ? life->status : -FI_EAGAIN;

	op.node = &life->node;
	op.peer = OTHER;
	op.directed = true;
	op.region = &life->region;
	life->ops[slot] = op;
	for (unsigned int turns = 0;
	     status == -FI_EAGAIN &&
	     (status = op_call(&life->ops[slot])) == -FI_EAGAIN;)
		reap(life, &turns);
	note_failure(life, status);
}

static bool finish(struct life *life, int slot)
{
	for (unsigned int turns = 0; !life->status && !life->ops[slot].done;)
		reap(life, &turns);
	return !life->status;
}

static void transfer(struct life *life, enum op_kind kind, uint64_t tag,
		     size_t size)
{
	bool incoming = kind == OP_TRECV || kind == OP_READ;

	if (!life->status)
		buffer_clear(landing, size);
	post(life, 0,
	     (struct op){.kind = kind,
			 .flags = kind == OP_WRITE ? FI_DELIVERY_COMPLETE : 0,
			 .tag = tag,
			 .buf = incoming ? landing : pattern,
			 .len = size});
	if (finish(life, 0) && incoming)
		buffer_check(landing, size, 1);
}

/* The dialler's first two messages are unexpected. */
static void converse(struct life *life, bool dialler)
{
	if (dialler) {
		post(life, 1,
		     (struct op){.kind = OP_TSEND,
				 .tag = 1,
				 .buf = pattern,
				 .len = MEDIUM});
		post(life, 2,
		     (struct op){.kind = OP_TSEND,
				 .tag = 2,
				 .buf = pattern,
				 .len = LARGE});
		transfer(life, OP_TSEND, 0, SMALL);
		finish(life, 1);
		finish(life, 2);
	} else {
		test_sleep(1e-3);
		transfer(life, OP_TRECV, 0, SMALL);
		transfer(life, OP_TRECV, 2, LARGE);
		transfer(life, OP_TRECV, 1, MEDIUM);
	}
	for (int i = 0; i < ACCESSES; i++) {
		transfer(life, OP_WRITE, 0, i ? SMALL : LARGE);
		transfer(life, OP_READ, 0, i ? SMALL : LARGE);
	}
	post(life, 3,
	     (struct op){.kind = OP_TSEND,
			 .flags = FI_DELIVERY_COMPLETE,
			 .tag = 3});
	transfer(life, OP_TRECV, 3, 0);
	finish(life, 3);
}

/* Returns whether both have endpoints. */
static bool meet(struct life *life)
{
	struct node *node = &life->node;
	struct node_name mine = {0}, names[2];

	note_failure(life, bare_open(node, NULL));
	if (!life->status)
		note_failure(life, fi_mr_reg(node->domain, exposed, LARGE,
					     FI_REMOTE_READ | FI_REMOTE_WRITE,
					     0, 0, 0, &life->region.mr, NULL));
	if (!life->status)
		mine = node_name(node);
	job_gather(&mine, sizeof(mine), names);
	if (!names[0].length || !names[1].length)
		return false;
	if (fi_av_insert(node->av, names[OTHER].bytes, 1, &node->peer[OTHER], 0,
			 NULL) != 1)
		note_failure(life, -FI_ENOMEM);
	return true;
}

/* Returns whether it went well for both.  `life` tells how it went here. */
static bool live(struct life *life, int dialler)
{
	int statuses[2];

	*life = (struct life){.node.config = {.wait = FI_WAIT_FD,
					      .progress = FI_PROGRESS_AUTO}};
	if (meet(life))
		converse(life, job_rank == dialler);
	/* Closing is what tells the other that this one has given up. */
	if (life->status && life->node.ep) {
		OK(fi_close(&life->node.ep->fid));
		life->node.ep = NULL;
	}
	job_gather(&life->status, sizeof(life->status), statuses);
	if (life->region.mr)
		OK(fi_close(&life->region.mr->fid));
	OK(bare_close(&life->node));
	job_barrier();
	return !statuses[0] && !statuses[1];
}

/* A first life loads the libraries, and lets them set themselves up. */
static void prepare(void)
{
	struct life life;

	log_capture();
	unsetenv("FI_WEFT_STATS");
	pattern = buffer_filled(LARGE, 1);
	landing = buffer_new(LARGE);
	exposed = buffer_new(LARGE);
	if (!live(&life, 0))
		test_fail("with no limit: %s %s", life.text, log_take());
}

static void set_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	OK(getrlimit(resource, &limit));
	limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
	OK(setrlimit(resource, &limit));
}

/* Without memory there may be none for a text, and then the code says it. */
static void check_named(const struct life *life, const char *remedy)
{
	const char *log = log_take();

	if (!strstr(life->text, remedy) && !strstr(log, remedy) &&
	    (life->status != -FI_ENOMEM || strcmp(remedy, "ulimit -v") != 0))
		test_fail("nothing says \"%s\": %s; %s; %s", remedy,
			  fi_strerror(-life->status), life->text, log);
}

/* Returns how many lives failed.  `least` gives the limit that leaves nothing.
 */
static int sweep(int resource, rlim_t (*least)(void), rlim_t step,
		 const char *remedy)
{
	long descriptors = process_descriptors();
	struct life life;
	int failures = 0;

	for (int dialler = 0; dialler < 2; dialler++) {
		bool well = false;

		for (rlim_t spare = 0; !well; spare += step + spare / 8) {
			test_note("%lu to spare, and %d dials", spare, dialler);
			log_empty();
			if (job_rank == 0)
				set_limit(resource, least() + spare);
			well = live(&life, dialler);
			set_limit(resource, RLIM_INFINITY);
			failures += !well;
			if (!well && job_rank == 0)
				check_named(&life, remedy);
			EQUAL(process_descriptors(), descriptors);
		}
	}
	return failures;
}

static rlim_t first_free_descriptor(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

LIMITS(descriptors)
{
	/* That long a shortage is waited out. */
	setenv("FI_WEFT_TIMEOUT", "300ms", 1);
	prepare();
	CHECK(sweep(RLIMIT_NOFILE, first_free_descriptor, 1, "ulimit -n"));
}

static rlim_t address_space_in_use(void)
{
	int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char pages[32] = "";

	CHECK(read(fd, pages, sizeof(pages) - 1) > 0);
	close(fd);
	return strtoul(pages, NULL, 10) * getpagesize();
}

LIMITS(address_space)
{
	if (SANITIZED)
		test_skip("the sanitizer reserves address space");
	prepare();
	sweep(RLIMIT_AS, address_space_in_use, 128 * KIB, "ulimit -v");
}

static rlim_t nothing(void)
{
	return 0;
}

/* The log is a file too. */
static rlim_t room_for_the_log(void)
{
	return 8 * KIB;
}

/* Growing a memory file past this limit raises SIGXFSZ. */
LIMITS(file_size)
{
	prepare();
	sweep(RLIMIT_FSIZE, room_for_the_log, 512 * KIB, "ulimit -f");
}

LIMITS(file_size_and_the_allocator)
{
	struct fi_weft_domain_ops *ops;
	struct node *node;
	void *memory;

	log_capture();
	node = START(.caps = FI_RMA);
	ops = domain_ops(node);
	log_empty();
	set_limit(RLIMIT_FSIZE, 8 * MIB);
	RETURNS(ops->alloc(node->domain, 16 * MIB, &memory), -FI_ENOMEM);
	CHECK(strstr(log_take(), "ulimit -f"));
	OK(ops->alloc(node->domain, MIB, &memory));
	OK(ops->free(node->domain, memory));
}

/* The limit does not bind root. */
LIMITS(locked_memory)
{
	prepare();
	process_become(NOBODY);
	if (access(getenv("FI_PROVIDER_PATH") ?: "/", X_OK))
		test_skip("the provider is out of that user's reach");
	sweep(RLIMIT_MEMLOCK, nothing, 256 * KIB, "ulimit -l");
}

static void fail_each_allocation(bool for_good)
{
	struct life life;
	long descriptors;

	prepare();
	descriptors = process_descriptors();
	for (int dialler = 0; dialler < 2; dialler++) {
		bool failed[2] = {true};
		long nth = 0;

		while (failed[0]) {
			bool well, mine;

			test_note("allocation %ld fails, and %d dials", ++nth,
				  dialler);
			if (job_rank == 0)
				allocator_fail(nth, for_good);
			well = live(&life, dialler);
			mine = allocator_recover();
			job_gather(&mine, sizeof(mine), failed);
			CHECK(well || failed[0]);
			EQUAL(allocator_outstanding(), 0);
			EQUAL(process_descriptors(), descriptors);
		}
		CHECK(nth > 10);
	}
}

LIMITS(one_allocation_fails)
{
	fail_each_allocation(false);
}

LIMITS(memory_runs_out)
{
	fail_each_allocation(true);
}
