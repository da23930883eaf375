/* node, service, src_addr, dest_addr and addr_format. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "ask.h"

static void expect_v4(const void *address, size_t size, const char *ip,
		      uint16_t port)
{
	const struct sockaddr_in *in = address;

	EQUAL(size, sizeof(*in));
	EQUAL(in->sin_family, AF_INET);
	EQUAL(in->sin_addr.s_addr, inet_addr(ip));
	EQUAL(ntohs(in->sin_port), port);
}

#define EXPECT(info, end, ip, port)                                            \
	(test_reach(__FILE__, __LINE__),                                       \
	 expect_v4((info)->end##_addr, (info)->end##_addrlen, ip, port))

static void *new_v4(const char *ip, uint16_t port, size_t *size)
{
	struct sockaddr_in *in = calloc(1, sizeof(*in));

	CHECK(in);
	in->sin_family = AF_INET;
	in->sin_addr.s_addr = inet_addr(ip);
	in->sin_port = htons(port);
	*size = sizeof(*in);
	return in;
}

static struct fi_info *v4_hints(void)
{
	return WITH(addr_format, FI_SOCKADDR_IN);
}

TEST(addresses, unnamed_endpoints_differ, 1)
{
	struct fi_info *info = GRANTED(WITH(caps, FI_MSG));

	EQUAL(info->addr_format, FI_FORMAT_UNSPEC);
	CHECK(info->src_addr && info->src_addrlen == 48);
	CHECK(!info->dest_addr && !info->dest_addrlen);
	struct node_name first = node_name(exercise(info));
	struct node_name second = node_name(exercise(info));

	CHECK(memcmp(first.bytes, second.bytes, first.length) != 0);
}

TEST(addresses, source, 1)
{
	struct fi_info *info =
		GRANTED(v4_hints(), 0, "localhost", "7471", FI_SOURCE);

	EXPECT(info, src, "127.0.0.1", 7471);
	CHECK(!info->dest_addr);
	info = GRANTED(v4_hints(), 0, NULL, "7471", FI_SOURCE);
	EXPECT(info, src, "0.0.0.0", 7471);
	info = GRANTED(v4_hints(), 0, "127.0.0.2", NULL, FI_SOURCE);
	EXPECT(info, src, "127.0.0.2", 0);
	info = GRANTED(v4_hints());
	EXPECT(info, src, "127.0.0.1", 0);
	exercise(info);
}

TEST(addresses, destination, 1)
{
	struct fi_info *info = GRANTED(v4_hints(), 0, "127.0.0.2", "7471");

	EXPECT(info, dest, "127.0.0.2", 7471);
	EXPECT(info, src, "127.0.0.1", 0);
	info = GRANTED(v4_hints(), 0, NULL, "7471");
	EXPECT(info, dest, "127.0.0.1", 7471);
}

TEST(addresses, arguments_override_hints, 1)
{
	struct fi_info *hints = v4_hints(), *info;

	hints->src_addr = new_v4("127.0.0.3", 3, &hints->src_addrlen);
	hints->dest_addr = new_v4("127.0.0.4", 4, &hints->dest_addrlen);
	info = GRANTED(hints);
	EXPECT(info, src, "127.0.0.3", 3);
	EXPECT(info, dest, "127.0.0.4", 4);
	info = GRANTED(hints, 0, "127.0.0.5", "5");
	EXPECT(info, src, "127.0.0.3", 3);
	EXPECT(info, dest, "127.0.0.5", 5);
	info = GRANTED(hints, 0, "127.0.0.5", "5", FI_SOURCE);
	EXPECT(info, src, "127.0.0.5", 5);
	EXPECT(info, dest, "127.0.0.4", 4);
}

TEST(addresses, as_text, 1)
{
	static const char *const bad[] = {"fi_addr_psmx2://1:2",
					  "fi_sockaddr_in6://[::1:7",
					  "weft://127.0.0.1:7/xyz"};
	struct fi_info *info =
		GRANTED(v4_hints(), 0, "fi_sockaddr_in://127.0.0.2:7471?qos=3");

	EXPECT(info, dest, "127.0.0.2", 7471);
	info = GRANTED(WITH(addr_format, FI_SOCKADDR), 0,
		       "fi_sockaddr_in6://[::1]:7471", NULL, FI_SOURCE);
	const struct sockaddr_in6 *in6 = info->src_addr;

	EQUAL(info->src_addrlen, sizeof(*in6));
	CHECK(IN6_IS_ADDR_LOOPBACK(&in6->sin6_addr));
	EQUAL(ntohs(in6->sin6_port), 7471);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		REFUSED("cannot offer node", NULL, 0, bad[i]);
	REFUSED("cannot offer node", NULL, 0, "fi_sockaddr://127.0.0.1:1", "2");
	REFUSED("no such endpoint", NULL, 0,
		"weft://127.0.0.1:7/0123456789abcdef");
}

/* As fi_pingpong's client does. */
TEST(addresses, destination_from_getname, 1)
{
	struct node_name name = node_name(OPEN(.caps = FI_MSG));
	struct fi_info *hints = WITH(dest_addr, malloc(name.length)), *info;

	CHECK(hints->dest_addr);
	memcpy(hints->dest_addr, name.bytes, name.length);
	hints->dest_addrlen = name.length;
	info = GRANTED(hints);
	EQUAL(info->dest_addrlen, name.length);
	CHECK(!memcmp(info->dest_addr, name.bytes, name.length));
	hints->dest_addrlen--;
	REFUSED("dest_addr: asked an unknown address of 47 bytes", hints);
}

TEST(addresses, socket_address_without_format, 1)
{
	struct fi_info *hints = blank_hints(), *given;
	struct fi_info *named = GRANTED(NULL, 0, "127.0.0.2", "7471");

	hints->dest_addr = new_v4("127.0.0.2", 7471, &hints->dest_addrlen);
	given = GRANTED(hints);
	EQUAL(given->dest_addrlen, named->dest_addrlen);
	CHECK(!memcmp(given->dest_addr, named->dest_addr, named->dest_addrlen));
}

/* fi_rdm_stress has 32 bytes for the name of its server and of its client. */
TEST(addresses, node_and_service_give_socket_addresses, 1)
{
	struct fi_info *info = GRANTED(NULL, 0, "127.0.0.2", "0", FI_SOURCE);

	EQUAL(info->addr_format, FI_SOCKADDR_IN);
	EQUAL(node_name(exercise(info)).length, sizeof(struct sockaddr_in));
	info = GRANTED(NULL, 0, "127.0.0.2", "7471");
	EQUAL(info->addr_format, FI_SOCKADDR_IN);
	EXPECT(info, dest, "127.0.0.2", 7471);
	EQUAL(node_name(exercise(info)).length, sizeof(struct sockaddr_in));
	EXPECT(GRANTED(NULL, 0, NULL, "7471", FI_SOURCE), src, "0.0.0.0", 7471);
	EQUAL(GRANTED(NULL, 0, "::1", "7471", FI_SOURCE)->addr_format,
	      FI_SOCKADDR_IN6);
	EQUAL(GRANTED(WITH(addr_format, FI_ADDR_STR), 0, "127.0.0.2", "7471")
		      ->addr_format,
	      FI_ADDR_STR);
}

/* The server learns the whole name of a client that has a secret. */
TEST(addresses, both_formats_reach_each_other, 1)
{
	struct node *server = OPEN(.caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR,
				   .host = "127.0.0.1", .service = "0");
	struct node *client = OPEN(.caps = FI_MSG);
	struct node_name known = node_name(server), own = node_name(client);
	struct node_name seen = {.length = sizeof(seen.bytes)};
	struct op *receive = POST(server, OP_RECV);

	client->peer[0] = node_insert(client, &known);
	RUN(client, OP_SEND);
	EQUAL(op_status(receive), FI_EADDRNOTAVAIL);
	EQUAL(receive->completion.entry.err_data_size, own.length);
	server->peer[0] = node_insert(server, &own);
	OK(fi_av_lookup(server->av, server->peer[0], seen.bytes, &seen.length));
	CHECK(seen.length == own.length &&
	      !memcmp(seen.bytes, own.bytes, own.length));
	receive = POST(client, OP_RECV);
	RUN(server, OP_SEND);
	WAIT(receive);
}

TEST(addresses, formats_share_a_domain, 1)
{
	struct fi_info *infos[] = {
		GRANTED(WITH(caps, FI_MSG)),
		GRANTED(WITH(caps, FI_MSG), 0, "127.0.0.1", "0", FI_SOURCE),
		GRANTED(WITH(caps, FI_MSG), 0, "::1", "0", FI_SOURCE)};

	for (size_t i = 0; i < COUNT_OF(infos) * COUNT_OF(infos); i++) {
		struct node *first = OPEN(.info = infos[i / COUNT_OF(infos)]);
		struct node *second = OPEN(.info = infos[i % COUNT_OF(infos)],
					   .domain_of = first);
		struct node_name name = node_name(second);
		struct op *receive = POST(second, OP_RECV);

		first->peer[0] = node_insert(first, &name);
		RUN(first, OP_SEND);
		WAIT(receive);
		RETURNS(fi_av_insertsvc(first->av, "::1", "7", NULL, 0, NULL),
			1);
	}
}

TEST(addresses, clients_do_not_all_take_the_first_port, 1)
{
	struct node_name first = {0};
	bool differ = false;

	setenv("FI_WEFT_PORT_RANGE", "20000-29999", 1);
	for (int i = 0; i < 4; i++) {
		struct node *node =
			OPEN(.info = GRANTED(NULL, 0, "127.0.0.1", "7471"));
		struct node_name name = node_name(node);

		first = i ? first : name;
		differ |= memcmp(first.bytes, name.bytes, name.length) != 0;
		test_close(&node->ep->fid);
	}
	CHECK(differ);
}

TEST(addresses, bad, 1)
{
	struct fi_info *hints = WITH(addr_format, FI_SOCKADDR_IN6);

	REFUSED("addr_format: asked FI_ADDR_PSMX2",
		WITH(addr_format, FI_ADDR_PSMX2));
	REFUSED("cannot resolve node localhost", NULL, 0, "localhost", "1",
		FI_NUMERICHOST);
	REFUSED("cannot resolve node ::1", v4_hints(), 0, "::1", "1",
		FI_NUMERICHOST);
	REFUSED("service 65536 is not a port", NULL, 0, "127.0.0.1", "65536");
	hints->src_addr = new_v4("127.0.0.1", 1, &hints->src_addrlen);
	REFUSED("src_addr: asked an unknown address of 16 bytes", hints);
	setenv("FI_WEFT_IFACE", "banana", 1);
	REFUSED("FI_WEFT_IFACE is \"banana\"", v4_hints());
}
