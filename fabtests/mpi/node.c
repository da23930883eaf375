#include "node.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

void require(bool condition, const char *text, const char *file, int line)
{
	if (condition)
		return;
	fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
	exit(1);
}

struct party party_from(int argc, char **argv)
{
	REQUIRE(argc == 5);
	return (struct party){.folder = argv[2],
			      .index = (int)strtol(argv[3], NULL, 10),
			      .size = (int)strtol(argv[4], NULL, 10)};
}

static void path_of(const struct party *party, const char *event, int index,
		    char *path)
{
	snprintf(path, PATH_MAX, "%s/%s.%d", party->folder, event, index);
}

static void publish(const struct party *party, const char *event,
		    const void *data, size_t length)
{
	char path[PATH_MAX], draft[PATH_MAX];
	FILE *file;

	path_of(party, event, party->index, path);
	path_of(party, event, -1 - party->index, draft);
	file = fopen(draft, "w");
	REQUIRE(file);
	REQUIRE(fwrite(data, 1, length, file) == length);
	REQUIRE(!fclose(file));
	REQUIRE(!rename(draft, path));
}

static void await(const char *path, struct fid_cq *cq)
{
	while (access(path, F_OK)) {
		if (cq)
			fi_cq_read(cq, NULL, 0);
		usleep(20);
	}
}

void party_announce(const struct party *party, const char *event)
{
	publish(party, event, "", 0);
}

void party_await(const struct party *party, const char *event, int index)
{
	char path[PATH_MAX];

	path_of(party, event, index, path);
	await(path, NULL);
}

static struct fi_info *find_weft(uint32_t address_format)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	REQUIRE(hints);
	hints->fabric_attr->prov_name = strdup("weft");
	hints->caps = FI_MSG | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV;
	hints->ep_attr->type = FI_EP_RDM;
	hints->addr_format = address_format;
	REQUIRE(!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	return info;
}

void node_enable(struct node *node, const struct party *party, const char *name,
		 uint32_t address_format)
{
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
	char address[FI_NAME_MAX];
	size_t length = sizeof(address);

	*node = (struct node){.party = *party, .name = name};
	node->info = find_weft(address_format);
	REQUIRE(!fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	REQUIRE(!fi_domain(node->fabric, node->info, &node->domain, NULL));
	REQUIRE(!fi_av_open(node->domain, &av_attr, &node->av, NULL));
	REQUIRE(!fi_cq_open(node->domain, &cq_attr, &node->cq, NULL));
	REQUIRE(!fi_endpoint(node->domain, node->info, &node->ep, NULL));
	REQUIRE(!fi_ep_bind(node->ep, &node->av->fid, 0));
	REQUIRE(!fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	REQUIRE(!fi_enable(node->ep));
	REQUIRE(!fi_getname(&node->ep->fid, address, &length));
	publish(party, name, address, length);
}

void node_insert_all(struct node *node)
{
	for (int i = 0; i < node->party.size; i++) {
		char path[PATH_MAX], address[FI_NAME_MAX];
		FILE *file;

		path_of(&node->party, node->name, i, path);
		await(path, NULL);
		file = fopen(path, "r");
		REQUIRE(file && fread(address, 1, sizeof(address), file));
		fclose(file);
		REQUIRE(fi_av_insert(node->av, address, 1, NULL, 0, NULL) == 1);
	}
}

void node_barrier(struct node *node)
{
	char event[NAME_MAX], path[PATH_MAX];

	snprintf(event, sizeof(event), "%s-%d", node->name, node->barriers++);
	party_announce(&node->party, event);
	for (int i = 0; i < node->party.size; i++) {
		path_of(&node->party, event, i, path);
		await(path, node->cq);
	}
}

int node_wait(struct node *node)
{
	struct fi_cq_err_entry error = {0};
	struct fi_cq_entry entry;
	ssize_t count;

	while ((count = fi_cq_read(node->cq, &entry, 1)) == -FI_EAGAIN)
		sched_yield();
	if (count == 1)
		return 0;
	REQUIRE(fi_cq_readerr(node->cq, &error, 0) == 1);
	fprintf(stderr, "error completion: %s\n",
		fi_cq_strerror(node->cq, error.prov_errno, error.err_data, NULL,
			       0));
	return error.err;
}

void node_send_in_vain(struct node *node, fi_addr_t to)
{
	struct fi_msg message = {.addr = to};

	REQUIRE(!fi_sendmsg(node->ep, &message,
			    FI_COMPLETION | FI_DELIVERY_COMPLETE));
	REQUIRE(node_wait(node));
}

void node_close(struct node *node)
{
	struct fid *objects[] = {&node->ep->fid, &node->cq->fid, &node->av->fid,
				 &node->domain->fid, &node->fabric->fid};

	for (size_t i = 0; i < sizeof(objects) / sizeof(struct fid *); i++)
		REQUIRE(!fi_close(objects[i]));
	fi_freeinfo(node->info);
}
