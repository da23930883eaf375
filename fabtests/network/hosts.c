/* Jobs on two hosts.  Even ranks are on the first and odd ranks on the second.
 */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common.h"

enum {
	RANKS = 4,
	ROUNDS = 200,
	FIRST_PORT = 20000,
	LAST_PORT = 20015
};

static int host_of(int rank)
{
	return 1 + rank % 2;
}

static struct node *start(uint64_t caps)
{
	enter_host(host_of(job_rank));
	return START(.caps = caps);
}

/* After `rounds` exchanges: shm took this host's share, and the network the
 * other's. */
static void check_routes(struct node *node, size_t rounds)
{
	finish(node);
	EQUAL(sends_by("shm"), rounds * job_size / 2);
	EQUAL(sends_by(remote_transport()), rounds * job_size / 2);
}

TEST(hosts, all_to_all, RANKS)
{
	const size_t sizes[] = {8, 0, 9000, 64 * KIB, 100 * KIB, 3 * MIB};
	struct node *node = start(FI_TAGGED);

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		exchange(node, sizes[i]);
	check_routes(node, COUNT_OF(sizes));
}

static size_t size_in_round(uint64_t round)
{
	return round % 50 ? 8 : 300 * KIB;
}

static int rank_at(const struct node *node, fi_addr_t address)
{
	int rank = 0;

	while (rank < RANKS && node->peer[rank] != address)
		rank++;
	CHECK(rank < RANKS);
	return rank;
}

/* One list of wildcard receives takes each sender's messages in their order. */
TEST(hosts, wildcard_receives, RANKS)
{
	struct node *node = start(FI_TAGGED | FI_SOURCE);
	struct op *sends[ROUNDS];
	uint64_t next[RANKS] = {0};
	char *buffer = buffer_new(size_in_round(0));

	for (int round = 0; round < ROUNDS; round++) {
		size_t size = size_in_round(round);

		sends[round] =
			POST(node, OP_TSEND, .peer = 0, .tag = round,
			     .buf = buffer_filled(size, job_rank + round),
			     .len = size);
	}
	for (int i = 0; job_rank == 0 && i < RANKS * ROUNDS; i++) {
		const struct completion *got =
			&RUN(node, OP_TRECV, .ignore = UINT64_MAX,
			     .buf = buffer, .len = size_in_round(0))
				 ->completion;
		int sender = rank_at(node, got->source);
		uint64_t round = next[sender]++;

		EQUAL(got->entry.tag, round);
		EQUAL(got->entry.len, size_in_round(round));
		buffer_check(buffer, got->entry.len, sender + round);
	}
	for (int round = 0; round < ROUNDS; round++)
		WAIT(sends[round]);
	finish(node);
	EQUAL(sends_by(host_of(job_rank) == 1 ? "shm" : remote_transport()),
	      ROUNDS);
}

static uint64_t on_word(struct node *node, const struct region *region,
			enum fi_op atomic, uint64_t operand, uint64_t compare)
{
	struct op *op =
		RUN(node, atomic == FI_CSWAP ? OP_COMPARE : OP_FETCH, .peer = 0,
		    .region = region, .datatype = FI_UINT64, .atomic = atomic,
		    .len = sizeof(operand), .buf = buffer_of_word(operand),
		    .compare = buffer_of_word(compare),
		    .result = buffer_of_word(0));

	return buffer_word(op->result);
}

/* Rank 0's word is changed by itself, by its neighbour and from afar.  Each
 * step adds one, so the old values that they see sum to a known total. */
static void count_together(struct node *node)
{
	const uint64_t steps = 2ULL * RANKS * ROUNDS;
	struct region *region = region_start(node, sizeof(uint64_t));
	uint64_t seen = 0, all[RANKS], total = 0;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t guess, old = on_word(node, region, FI_SUM, 1, 0);

		seen += old++;
		do {
			guess = old;
			old = on_word(node, region, FI_CSWAP, guess + 1, guess);
		} while (old != guess);
		seen += old;
	}
	job_gather(&seen, sizeof(seen), all);
	for (int rank = 0; rank < RANKS; rank++)
		total += all[rank];
	EQUAL(total, steps * (steps - 1) / 2);
	EQUAL(buffer_word(region->data), job_rank == 0 ? steps : 0);
	finish(node);
}

TEST(hosts, one_word_by_both_routes, RANKS)
{
	count_together(start(FI_ATOMIC));
	CHECK(strstr(stats_lines(),
		     host_of(job_rank) == 1 ? "shm" : remote_transport()));
}

TEST(ucx, one_word_by_ucx_alone, RANKS)
{
	setenv("FI_WEFT_TRANSPORT", "ucx", 1);
	count_together(start(FI_ATOMIC));
	CHECK(stats_total("native_atomics") >= 2ULL * ROUNDS);
	EQUAL(stats_total("emulated_atomics"), 0);
}

/* Returns how many TCP sockets of this process listen, and checks each. */
static int check_listeners(const char *address, int first_port, int last_port)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++) {
		struct sockaddr_storage name = {0};
		socklen_t length = sizeof(name), size = sizeof(int);
		char host[NI_MAXHOST], service[NI_MAXSERV];
		int listening = 0;
		long port;

		getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
		getsockname(fd, (struct sockaddr *)&name, &length);
		if (!listening || name.ss_family == AF_UNIX)
			continue;
		OK(getnameinfo((struct sockaddr *)&name, length, host,
			       sizeof(host), service, sizeof(service),
			       NI_NUMERICHOST | NI_NUMERICSERV));
		test_note("listening at %s port %s", host, service);
		port = strtol(service, NULL, 10);
		CHECK(!address || !strcmp(host, address));
		CHECK(port >= first_port && port <= last_port);
		count++;
	}
	return count;
}

/* Unless UCX is named, no port bypasses the handshake. */
static void check_count(int listeners)
{
	CHECK(strcmp(remote_transport(), "ucx") ? listeners == 1
						: listeners > 1);
}

TEST(hosts, port_range, RANKS)
{
	struct node *node;

	setenv("FI_WEFT_PORT_RANGE", "20000 - 20015", 1);
	node = start(FI_TAGGED);
	exchange(node, 8);
	check_count(check_listeners(NULL, FIRST_PORT, LAST_PORT));
	check_routes(node, 1);
}

/* Nothing listens on the decoy network. */
TEST(iface, by_name_or_address, RANKS)
{
	const char *address = host_address(host_of(job_rank));
	struct node *node;

	enter_host(host_of(job_rank));
	setenv("FI_WEFT_IFACE", job_rank < 2 ? " Wire " : address, 1);
	node = START(.caps = FI_TAGGED);
	exchange(node, MIB);
	check_count(check_listeners(address, 1, UINT16_MAX));
	check_routes(node, 1);
}

/* Nobody passes an address: each knows the others' nodes and services. */
static void meet_by_name(uint32_t format)
{
	const char *const services[RANKS] = {"7000", "7000", "7001", "7001"};
	struct node *node;

	enter_host(host_of(job_rank));
	node = OPEN(.caps = FI_TAGGED, .addr_format = format,
		    .host = host_address(host_of(job_rank)),
		    .service = services[job_rank]);
	for (int rank = 0; rank < RANKS; rank++)
		RETURNS(fi_av_insertsvc(node->av, host_address(host_of(rank)),
					services[rank], &node->peer[rank], 0,
					NULL),
			1);
	exchange(node, 8);
	exchange(node, MIB);
	check_routes(node, 2);
}

TEST(hosts, node_and_service, RANKS)
{
	meet_by_name(FI_FORMAT_UNSPEC);
}

TEST(hosts, socket_addresses, RANKS)
{
	meet_by_name(FI_SOCKADDR);
}
