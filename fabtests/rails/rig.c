#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

enum {
	NETWORKS = 2,
	/* Lanes come up within a round trip or two. */
	JOIN_ROUNDS = 20
};

static const char *const prefixes[NETWORKS] = {"192.0.2", "198.51.100"};

bool rig_is_tcp(void)
{
	return transport_is("tcp");
}

size_t rig_long_size(void)
{
	return rig_is_tcp() ? 8 * MIB + 123 : 512 * KIB + 123;
}

static void lay_wires(void)
{
	lan_enter();
	for (int n = 0; job_rank == 0 && n < NETWORKS; n++)
		process_shell("ip link add rail%d type veth peer name rail%d "
			      "netns %d",
			      n, n, job_pid(1));
	job_barrier();
	for (int n = 0; n < NETWORKS; n++)
		process_shell("ip address add %s.%d/24 dev rail%d; "
			      "ip link set rail%d up",
			      prefixes[n], job_rank + 1, n, n);
	for (int n = 0; n < NETWORKS; n++)
		process_shell("until ip link show rail%d | grep -q 'state UP'; "
			      "do sleep 0.02; done",
			      n);
}

void rig_enter(void)
{
	if (rig_is_tcp())
		lay_wires();
	else if (!count_paths("/sys/class/infiniband/rxe3"))
		test_skip("needs the guest, with WITH_RXE_DEVICES=4");
	for (int n = 0; !rig_is_tcp() && job_rank == 0 && n < NETWORKS; n++)
		rig_mend(n);
	rig_use("01");
	job_barrier();
}

void rig_use(const char *networks)
{
	char list[64] = "";

	for (const char *n = networks; *n; n++)
		snprintf(list + strlen(list), sizeof(list) - strlen(list),
			 "%s%s%d", *list ? "," : "",
			 rig_is_tcp() ? "rail" : "rxe",
			 rig_is_tcp() ? *n - '0' : 2 * (*n - '0') + job_rank);
	setenv(rig_is_tcp() ? "FI_WEFT_IFACE" : "FI_WEFT_VERBS_DEVICE", list,
	       1);
}

void rig_settle(struct node *node)
{
	for (int round = 0; round < JOIN_ROUNDS; round++) {
		rig_send(node, round % 2, 8);
		node_linger(node, 0.005);
	}
}

struct node *rig_start(void)
{
	struct node *node = START(.caps = ALL_CAPS);

	rig_settle(node);
	return node;
}

/* Linux 6.1's Soft-RoCE can spin in the kernel on a link without a carrier. */
static bool survives_a_cut(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "6.12") >= 0;
}

void rig_cut(int network)
{
	if (rig_is_tcp())
		process_shell("ip link set rail%d down", network);
	else if (!survives_a_cut())
		rig_jam(network);
	else
		process_shell("ip link set net%d down", 2 * network + job_rank);
}

void rig_jam(int network)
{
	/* Frames for a link address that nobody has are dropped. */
	if (rig_is_tcp())
		process_shell("ip neighbour replace %s.%d dev rail%d lladdr "
			      "02:00:00:00:00:01",
			      prefixes[network], 2 - job_rank, network);
	for (int end = 0; !rig_is_tcp() && end < 2; end++)
		process_shell("tc qdisc add dev net%d root netem loss 100%%",
			      2 * network + end);
}

void rig_mend(int network)
{
	if (rig_is_tcp()) {
		process_shell("ip link set rail%d up; "
			      "ip neighbour flush dev rail%d nud all; "
			      "until ip link show rail%d | grep -q 'state UP'; "
			      "do sleep 0.02; done",
			      network, network, network);
		return;
	}
	/* A link that goes down loses the route that with-rxe gave it. */
	process_shell("for n in %d %d; do "
		      "tc qdisc show dev net$n | grep -q netem && "
		      "tc qdisc del dev net$n root; "
		      "ip link set net$n up; "
		      "ip route replace %s.$((2 - n %% 2)) dev net$n table "
		      "1$n; done; "
		      "until ! grep -qv ACTIVE "
		      "/sys/class/infiniband/rxe[%d%d]/ports/1/state; "
		      "do sleep 0.1; done",
		      2 * network, 2 * network + 1, prefixes[network],
		      2 * network, 2 * network + 1);
}

static uint64_t read_count(int network, const char *way)
{
	char path[96], text[32] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/net/%s%d/statistics/%s_bytes",
		 rig_is_tcp() ? "rail" : "net",
		 rig_is_tcp() ? network : 2 * network + job_rank, way);
	file = fopen(path, "re");
	CHECK(file && fgets(text, sizeof(text), file));
	fclose(file);
	return strtoull(text, NULL, 10);
}

uint64_t rig_wire_bytes(int network)
{
	return read_count(network, "rx") + read_count(network, "tx");
}

void rig_send(struct node *node, int sender, size_t size)
{
	static uint64_t seed;

	seed++;
	if (job_rank == sender)
		RUN(node, OP_TSEND, .peer = !sender, .len = size,
		    .buf = buffer_filled(size, seed));
	else
		buffer_check(RUN(node, OP_TRECV, .buf = buffer_new(size),
				 .len = size)
				     ->buf,
			     size, seed);
}

static void measure(struct node *node, uint64_t *bytes)
{
	for (int n = 0; n < NETWORKS; n++)
		bytes[n] = rig_wire_bytes(n);
	job_barrier();
	rig_send(node, 0, rig_long_size());
	rig_send(node, 1, rig_long_size());
	job_barrier();
	for (int n = 0; n < NETWORKS; n++)
		bytes[n] = rig_wire_bytes(n) - bytes[n];
	test_note("the networks carried %ju and %ju bytes", (uintmax_t)bytes[0],
		  (uintmax_t)bytes[1]);
}

void rig_expect_both(struct node *node)
{
	uint64_t bytes[NETWORKS];

	measure(node, bytes);
	CHECK(bytes[0] > rig_long_size() / 4 && bytes[1] > rig_long_size() / 4);
}

void rig_expect_only(struct node *node, int network)
{
	uint64_t bytes[NETWORKS];

	measure(node, bytes);
	CHECK(bytes[network] > 2 * rig_long_size());
	CHECK(bytes[!network] < 16 * KIB);
}
