/* What waits for too long is logged. */
#include <stdlib.h>

#include "../conformance/extension.h"
#include "scene.h"

#define STALL(title) TEST(stall, title, 2, .weft_only = true, .fatal = true)

static struct scene start(void)
{
	setenv("FI_WEFT_STALL_WARNING", "50 ms", 1);
	log_capture();
	return scene_start();
}

/* Returns with the log's text in `seen`. */
static void await_log(const char *wanted, char *seen, size_t size)
{
	for (unsigned int turns = 0; !strstr(seen, wanted);) {
		strncat(seen, log_take(), size - strlen(seen) - 1);
		test_pause(&turns, wanted);
	}
}

STALL(send_without_receive)
{
	struct scene scene = start();
	char seen[8192] = "";
	struct op *send = NULL;

	pass_message(scene.node, 1, SMALL);
	if (job_rank == 0) {
		send = send_pattern(scene.node, OP_TSEND, 1, 2, LARGE);
		await_log("for the peer to post a matching receive", seen,
			  sizeof(seen));
		CHECK(strstr(seen, "a send has waited over 0.05 s"));
		CHECK(strstr(seen, "fi_addr 1, transport "));
	}
	job_barrier();
	if (send)
		WAIT(send);
	else
		expect_pattern(receive_blank(scene.node, OP_TRECV, 2, LARGE), 2,
			       LARGE);
}

static void flush_or_watch(int index, void *argument)
{
	struct node *node = argument;
	char seen[8192] = "";

	if (index) {
		await_log("a flush has waited", seen, sizeof(seen));
		await_log(
			"a write has waited over 0.05 s for the peer to reply",
			seen, sizeof(seen));
		process_resume(1);
	} else {
		OK(ep_ops(node)->flush(node->ep, node->peer[1]));
	}
}

STALL(flush_to_stopped_peer)
{
	struct scene scene = start();

	pass_message(scene.node, 1, SMALL);
	job_barrier();
	if (job_rank == 0) {
		process_stop(1);
		POST(scene.node, OP_WRITE, FORM_INJECT, .peer = 1,
		     .region = scene.region, .buf = buffer_of_word(7),
		     .len = 8);
		test_threads(2, flush_or_watch, scene.node);
	}
	job_barrier();
	if (job_rank == 1)
		EQUAL(buffer_word(scene.region->data), 7);
}
