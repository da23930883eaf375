/* Calls in the wrong order, garbage arguments and bad settings. */
#include <stdlib.h>
#include <string.h>

#include "bare.h"
#include "scene.h"

#define MISUSE(title) TEST(misuse, title, 2, .weft_only = true)

enum {
	ORDERS = 24
};

/* Each object closes, or is busy and closes later. */
static void close_shuffled(void **objects, size_t count, uint64_t *seed)
{
	for (int refusals = 0; count;) {
		size_t pick = test_random(seed, count);
		int status = fi_close(objects[pick]);

		if (status) {
			RETURNS(status, -FI_EBUSY);
			CHECK(++refusals < 1000);
		} else {
			objects[pick] = objects[--count];
		}
	}
}

/* The region's memory is another's to write, and operations are under way. */
MISUSE(closed_in_any_order)
{
	uint64_t seed = test_options.seed * 2 + job_rank;
	char *data = buffer_new(3 * LARGE);

	unsetenv("FI_WEFT_STATS");
	for (int round = 0; round < ORDERS; round++) {
		struct node_name mine, names[2];
		struct region region = {0};
		struct node node = {0};
		struct op op = {.node = &node,
				.peer = OTHER,
				.region = &region,
				.len = LARGE};

		OK(bare_open(&node, NULL));
		OK(fi_mr_reg(node.domain, data, LARGE,
			     FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
			     &region.mr, NULL));
		mine = node_name(&node);
		job_gather(&mine, sizeof(mine), names);
		node.peer[OTHER] = node_insert(&node, &names[OTHER]);
		for (op.kind = OP_TSEND; op.kind <= OP_READ; op.kind++) {
			op.buf = data + (op.kind % 2 + 1) * LARGE;
			op_call(&op);
		}
		for (uint32_t polls = test_random(&seed, 40); polls--;
		     test_sleep(2e-5))
			fi_cq_read(node.tx, NULL, 0);
		close_shuffled((void *[]){node.ep, region.mr, node.tx, node.av,
					  node.domain, node.fabric},
			       6, &seed);
		fi_freeinfo(node.info);
	}
}

MISUSE(address_removed_with_work_pending)
{
	struct scene scene = scene_start();
	struct node *node = scene.node;
	struct work work;

	if (job_rank == 0) {
		work = work_post(&scene, 1);
		OK(fi_av_remove(node->av, &node->peer[1], 1, 0));
		RETURNS(op_try(node, OP(OP_TSEND, .peer = 1)), -FI_EINVAL);
		work_succeeds(&work);
	} else {
		work_serve(&scene, 0);
	}
	node_join(node);
	scene_exercise(&scene, OTHER);
}

MISUSE(numbers_that_are_no_address)
{
	const fi_addr_t numbers[] = {2,		 1000,	     UINT32_MAX,
				     1ULL << 32, 1ULL << 63, FI_ADDR_NOTAVAIL};
	struct scene scene = scene_start();
	struct node *node = scene.node;
	struct op op = {.node = node,
			.peer = 2,
			.directed = true,
			.region = scene.region,
			.buf = buffer_new(8),
			.len = 8,
			.datatype = FI_UINT64,
			.atomic = FI_SUM};
	struct node_name name = {.length = sizeof(name.bytes)};

	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		node->peer[2] = numbers[i];
		for (op.kind = OP_TSEND; op.kind <= OP_ATOMIC; op.kind++) {
			test_note("kind %d to %#llx", op.kind,
				  (unsigned long long)numbers[i]);
			if (op.kind != OP_TRECV || numbers[i] != FI_ADDR_UNSPEC)
				RETURNS(op_call(&op), -FI_EINVAL);
		}
		CHECK(fi_av_lookup(node->av, numbers[i], name.bytes,
				   &name.length) < 0);
		CHECK(fi_av_remove(node->av, &node->peer[2], 1, 0) < 0);
	}
	scene_exercise(&scene, OTHER);
}

/* Inserting connects to nobody, and none of these is ever sent to. */
MISUSE(garbage_addresses)
{
	struct scene scene = scene_start();
	uint64_t seed = test_options.seed;
	int refused = 0;

	for (int i = 0; i < 2000; i++) {
		struct node_name name = node_name(scene.node);
		fi_addr_t address = 0;
		char text[128];
		int inserted;

		for (size_t at = 0; at < name.length; at++)
			if (!test_random(&seed, 1 + i % 8))
				name.bytes[at] = (char)test_random(&seed, 256);
		CHECK(fi_av_straddr(scene.node->av, name.bytes, text,
				    &(size_t){sizeof(text)}));
		inserted = fi_av_insert(scene.node->av, name.bytes, 1, &address,
					0, NULL);
		EQUAL(inserted, address != FI_ADDR_NOTAVAIL);
		refused += !inserted;
	}
	CHECK(refused > 250);
	scene_exercise(&scene, OTHER);
}

/* Every variable that fi_info -e lists for the core and for this transport. */
TEST(settings, banana_is_named, 1, .weft_only = true, .fatal = true)
{
	static const char *const others[] = {"shm", "verbs", "ucx", "tcp",
					     "mpi"};
	struct fi_param *variables;
	int count, tried = 0;

	log_capture();
	OK(fi_getparams(&variables, &count));
	for (int i = 0; i < count; i++) {
		const char *name = variables[i].name, *old = getenv(name), *log;
		/* A folder or a provider may be called banana. */
		bool ours = !strncmp(name, "FI_WEFT_", 8) &&
			    !strstr(name, "_PATH") &&
			    !strstr(name, "_PROVIDER_NAME");
		struct node node = {0};

		for (size_t other = 0; ours && other < COUNT_OF(others);
		     other++)
			ours = transport_is(others[other]) ||
			       strncasecmp(name + 8, others[other], 3) != 0;
		/* shm alone needs no interface. */
		if (!ours || (strstr(name, "IFACE") && transport_is("shm")))
			continue;
		test_note("%s", name);
		setenv(name, "banana", 1);
		CHECK(bare_open(&node, NULL));
		OK(bare_close(&node));
		log = log_take();
		if (!strstr(log, name) || !strstr(log, "banana"))
			test_fail("the message is \"%s\"", log);
		OK(old ? setenv(name, old, 1) : unsetenv(name));
		tried++;
	}
	fi_freeparams(variables);
	CHECK(tried >= 8);
}

TEST(settings, as_people_type_them, 2, .weft_only = true)
{
	struct scene scene;

	setenv("FI_WEFT_STATS", "ON", 1);
	setenv("FI_WEFT_YIELD", " Yes", 1);
	setenv("FI_WEFT_TIMEOUT", "1.5 min", 1);
	setenv("FI_WEFT_UNEXPECTED_LIMIT", job_rank ? "64k" : "64 MiB", 1);
	scene = scene_start();
	scene_exercise(&scene, OTHER);
	job_barrier();
	test_close(&scene.node->ep->fid);
	EQUAL(stats_total("sends"), 3);
}
