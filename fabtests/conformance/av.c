/* Addresses, address vectors and named endpoints. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "common.h"

TEST(av, types, 2)
{
	struct node *table = START(.caps = FI_TAGGED, .av_type = FI_AV_TABLE);

	EQUAL(table->peer[0], 0);
	EQUAL(table->peer[1], 1);
	pass_message(table, 1, SMALL);
	pass_message(START(.caps = FI_TAGGED, .av_type = FI_AV_MAP), 1, SMALL);
}

TEST(av, name_length, 1)
{
	struct node *node = OPEN(.caps = FI_MSG);
	struct node_name name = node_name(node);
	char start[8] = "1234567";
	size_t length = 0;

	RETURNS(fi_getname(&node->ep->fid, NULL, &length), -FI_ETOOSMALL);
	EQUAL(length, name.length);
	length = 4;
	RETURNS(fi_getname(&node->ep->fid, start, &length), -FI_ETOOSMALL);
	EQUAL(length, name.length);
	CHECK(strcmp(start + 4, "567") == 0);
	if (test_options.weft)
		CHECK(name.length <= 48);
}

TEST(av, insert_many_at_once, 2, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_TAGGED, .av_type = FI_AV_TABLE);
	struct node_name mine = node_name(node);
	char all[2 * NODE_NAME_SIZE];

	job_gather(mine.bytes, mine.length, all);
	RETURNS(fi_av_insert(node->av, all, 2, NULL, 0, NULL), 2);
	node->peer[1] = 1;
	pass_message(node, 1, SMALL);
}

TEST(av, bad_address, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_MSG);
	struct node_name name = node_name(node);
	char pair[2 * NODE_NAME_SIZE];
	fi_addr_t addresses[2];
	int errors[2] = {0, 1};

	memset(pair, 0xee, name.length);
	memcpy(pair + name.length, name.bytes, name.length);
	RETURNS(fi_av_insert(node->av, pair, 2, addresses, FI_SYNC_ERR, errors),
		1);
	CHECK(addresses[0] == FI_ADDR_NOTAVAIL && errors[0]);
	CHECK(addresses[1] != FI_ADDR_NOTAVAIL && !errors[1]);
}

TEST(av, lookup_and_print, 1)
{
	struct node *node = START(.caps = FI_MSG);
	struct node_name name = node_name(node);
	struct node_name found = {.length = sizeof(found.bytes)};
	char text[256];
	char start[8] = "1234567";
	size_t length = sizeof(text);

	OK(fi_av_lookup(node->av, node->peer[0], found.bytes, &found.length));
	EQUAL(found.length, name.length);
	CHECK(memcmp(found.bytes, name.bytes, name.length) == 0);
	found.length = 4;
	OK(fi_av_lookup(node->av, node->peer[0], start, &found.length));
	EQUAL(found.length, name.length);
	CHECK(strcmp(start + 4, "567") == 0);

	CHECK(fi_av_straddr(node->av, name.bytes, text, &length) == text);
	EQUAL(length, strlen(text) + 1);
	length = 4;
	fi_av_straddr(node->av, name.bytes, start, &length);
	EQUAL(length, strlen(text) + 1);
	CHECK(strncmp(start, text, 3) == 0 && !start[3] && start[4] == '5');
}

TEST(av, remove_and_insert_again, 2)
{
	struct node *node =
		START(.caps = FI_TAGGED | FI_SOURCE, .av_type = FI_AV_TABLE);
	struct node_name other = {.length = sizeof(other.bytes)};
	fi_addr_t old = node->peer[OTHER];

	pass_message(node, 1, SMALL);
	job_barrier();
	OK(fi_av_lookup(node->av, old, other.bytes, &other.length));
	OK(fi_av_remove(node->av, &old, 1, 0));
	if (test_options.weft) {
		CHECK(fi_av_lookup(node->av, old, other.bytes, &other.length));
		CHECK(op_try(node, OP(OP_TSEND, .peer = OTHER)) < 0);
	}
	EQUAL(node_insert(node, &other), old);
	job_barrier();
	send_pattern(node, OP_TSEND, OTHER, 2, SMALL);
	EQUAL(WAIT(receive_blank(node, OP_TRECV, 2, SMALL))->completion.source,
	      old);
}

/* Only the client, rank 0, knows the other's address. */
static struct node *start_client_and_server(uint64_t caps)
{
	struct node *node = OPEN(.caps = FI_TAGGED | caps);
	struct node_name mine = node_name(node);
	struct node_name all[2];

	job_gather(&mine, sizeof(mine), all);
	node->peer[job_rank] = node_insert(node, &mine);
	if (job_rank == 0) {
		node->peer[1] = node_insert(node, &all[1]);
		WAIT(send_pattern(node, OP_TSEND, 1, 1, SMALL));
	}
	return node;
}

TEST(av, unknown_source, 2, .weft_only = true)
{
	struct node *node = start_client_and_server(FI_SOURCE);

	if (job_rank == 1)
		EQUAL(expect_pattern(receive_blank(node, OP_TRECV, 1, SMALL), 1,
				     SMALL)
			      ->completion.source,
		      FI_ADDR_NOTAVAIL);
}

TEST(av, source_error, 2)
{
	struct node *node = start_client_and_server(FI_SOURCE | FI_SOURCE_ERR);

	if (job_rank == 1) {
		struct op *op = receive_blank(node, OP_TRECV, 1, SMALL);
		const struct fi_cq_err_entry *entry = &op->completion.entry;

		EQUAL(op_status(op), FI_EADDRNOTAVAIL);
		EQUAL(entry->len, SMALL);
		EQUAL(entry->err_data_size, node_name(node).length);
		buffer_check(op->buf, SMALL, 1);
		RETURNS(fi_av_insert(node->av, entry->err_data, 1, node->peer,
				     0, NULL),
			1);
	}
	job_barrier();
	send_pattern(node, OP_TSEND, OTHER, 2, SMALL);
	EQUAL(WAIT(receive_blank(node, OP_TRECV, 2, SMALL))->completion.source,
	      node->peer[OTHER]);
}

/* A message that came before its sender was inserted still has a source. */
TEST(av, insert_after_first_message, 2, .weft_only = true)
{
	struct node *node = start_client_and_server(FI_DIRECTED_RECV);

	node_linger(node, SETTLE);
	node_join(node);
	if (job_rank == 1)
		expect_pattern(POST(node, OP_TRECV, .directed = true, .tag = 1,
				    .buf = buffer_new(SMALL), .len = SMALL),
			       1, SMALL);
}

TEST(av, socket_addresses, 2)
{
	struct node *node = START(.caps = FI_TAGGED, .host = "127.0.0.1",
				  .addr_format = FI_SOCKADDR_IN);
	struct node_name name = node_name(node);
	struct sockaddr_in address;

	EQUAL(name.length, sizeof(address));
	memcpy(&address, name.bytes, sizeof(address));
	EQUAL(address.sin_family, AF_INET);
	EQUAL(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
	CHECK(address.sin_port);
	pass_message(node, 1, LARGE);
}

/* A port that was free a moment ago, the same on each process. */
static void pick_service(char *service, size_t size)
{
	struct node *node = OPEN(.caps = FI_TAGGED, .host = "127.0.0.1",
				 .addr_format = FI_SOCKADDR_IN);
	struct node_name name = node_name(node);
	struct sockaddr_in all[2];

	job_gather(name.bytes, sizeof(all[0]), all);
	test_close(&node->ep->fid);
	snprintf(service, size, "%d", ntohs(all[1].sin_port));
}

/* The client finds the server from its node and service alone, in both ways. */
static void meet_by_name(uint32_t format)
{
	struct node_config config = {.caps = FI_TAGGED, .addr_format = format};
	char service[8];
	struct fi_info *info;

	pick_service(service, sizeof(service));
	if (job_rank == 1) {
		config.host = "127.0.0.1";
		config.service = service;
	}
	struct node *node = node_open(&config);

	job_barrier();
	OK(fi_getinfo(NODE_API, "127.0.0.1", service, 0, node_hints(&config),
		      &info));
	test_own_info(info);
	CHECK(info->dest_addr);
	RETURNS(fi_av_insert(node->av, info->dest_addr, 1, &node->peer[1], 0,
			     NULL),
		1);
	pass_message(node, 1, LARGE);
	RETURNS(fi_av_insertsvc(node->av, "127.0.0.1", service, &node->peer[1],
				0, NULL),
		1);
	pass_message(node, 2, SMALL);
}

TEST(av, node_and_service, 2)
{
	meet_by_name(FI_FORMAT_UNSPEC);
}

TEST(av, node_and_service_as_sockaddr, 2)
{
	meet_by_name(FI_SOCKADDR);
}

static void insert_as_text(const struct node_config *config)
{
	struct node *node = node_open(config);
	struct node_name name = node_name(node);
	char mine[JOB_SLOT_SIZE] = "", all[JOB_MAX][JOB_SLOT_SIZE];

	fi_av_straddr(node->av, name.bytes, mine, &(size_t){sizeof(mine)});
	job_gather(mine, sizeof(mine), all);
	test_note("%s", all[OTHER]);
	RETURNS(fi_av_insertsvc(node->av, all[OTHER], NULL, &node->peer[OTHER],
				0, NULL),
		1);
	job_barrier();
	pass_message(node, 1, MEDIUM);
}

TEST(av, own_text, 2, .weft_only = true)
{
	insert_as_text(&(struct node_config){.caps = FI_TAGGED});
}

TEST(av, own_text_of_a_socket_address, 2, .weft_only = true)
{
	insert_as_text(&(struct node_config){.caps = FI_TAGGED,
					     .addr_format = FI_SOCKADDR_IN});
}
