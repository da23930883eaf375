/* Address vectors with a name, addresses as text, and the user's own ids. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common.h"

/* Two domains stand for two processes, which need not be on one host here. */
TEST(av, named, 2)
{
	char name[64];
	struct node *writer, *reader;
	struct node_name own, all[2];
	struct fi_av_attr attr = {.name = name, .flags = FI_READ};
	struct fid_av *av;

	snprintf(name, sizeof(name), "case/%d.%d", getpid(), job_rank);
	writer = OPEN(.caps = FI_TAGGED | FI_SOURCE | FI_SHARED_AV,
		      .av_name = name, .bare = true);
	reader = OPEN(.caps = FI_TAGGED | FI_SOURCE | FI_SHARED_AV,
		      .av_name = name, .av_flags = FI_READ);
	own = node_name(reader);
	job_gather(&own, sizeof(own), all);
	for (int rank = 0; rank < 2; rank++)
		reader->peer[rank] = node_insert(writer, &all[rank]);
	CHECK(fi_av_insert(reader->av, own.bytes, 1, NULL, 0, NULL) < 0);
	job_barrier();
	WAIT(send_pattern(reader, OP_TSEND, OTHER, 1, SMALL));
	EQUAL(expect_pattern(receive_blank(reader, OP_TRECV, 1, SMALL), 1,
			     SMALL)
		      ->completion.source,
	      reader->peer[OTHER]);
	job_barrier();
	WAIT(send_pattern(reader, OP_TSEND, job_rank, 2, SMALL));

	/* A removal reaches the other's endpoint too. */
	OK(fi_av_remove(writer->av, &reader->peer[job_rank], 1, 0));
	for (unsigned int turns = 0;
	     op_try(reader, OP(OP_TSEND, FORM_INJECT, .peer = job_rank)) !=
	     -FI_EINVAL;) {
		WAIT(receive_blank(reader, OP_TRECV, 0, 0));
		test_pause(&turns, "the removal");
	}

	/* It lasts while anybody has it open, and no longer. */
	test_close(&writer->av->fid);
	OK(fi_av_open(writer->domain, &attr, &av, NULL));
	own.length = sizeof(own.bytes);
	OK(fi_av_lookup(av, reader->peer[OTHER], own.bytes, &own.length));
	CHECK(!memcmp(own.bytes, all[OTHER].bytes, own.length));
	OK(fi_close(&av->fid));
	node_close_domain(reader);
	CHECK(fi_av_open(writer->domain, &attr, &av, NULL) < 0);
}

TEST(av, addresses_as_text, 2)
{
	struct node *node = OPEN(.caps = FI_TAGGED, .addr_format = FI_ADDR_STR);
	struct node_name own = node_name(node), all[2];
	const char *texts[] = {all[0].bytes, all[1].bytes, "weft://nonsense"};
	int errors[3];

	EQUAL(own.length, strlen(own.bytes) + 1);
	CHECK(strstr(own.bytes, "://"));
	job_gather(&own, sizeof(own), all);
	RETURNS(fi_av_insert(node->av, texts, 3, node->peer, FI_SYNC_ERR,
			     errors),
		2);
	CHECK(errors[2] && node->peer[2] == FI_ADDR_NOTAVAIL);
	own.length = sizeof(own.bytes);
	OK(fi_av_lookup(node->av, node->peer[OTHER], own.bytes, &own.length));
	CHECK(!strcmp(own.bytes, texts[OTHER]));
	job_barrier();
	exchange_message(node, node, 1, MEDIUM);
}

TEST(av, user_ids, 2)
{
	struct node *node = OPEN(.caps = FI_TAGGED | FI_SOURCE);
	struct node_name own = node_name(node), all[2];

	job_gather(&own, sizeof(own), all);
	node->peer[OTHER] = 0xabcdef;
	RETURNS(fi_av_insert(node->av, all[OTHER].bytes, 1, &node->peer[OTHER],
			     FI_AV_USER_ID, NULL),
		1);
	job_barrier();
	EACH_SIZE(size, three_sizes) {
		struct op *receive = receive_blank(node, OP_TRECV, 1, size);

		WAIT(send_pattern(node, OP_TSEND, OTHER, 1, size));
		EQUAL(WAIT(receive)->completion.source, 0xabcdef);
	}
}
