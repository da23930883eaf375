/* A connected server and its client.  The server sends one message back, and
 * ends when the client does. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

#include "common/pair.h"

static struct pair self;
static struct fid_eq *eq;
static char text[256];

static void open_fabric(const char *host, const char *port, uint64_t flags)
{
	struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		err(EXIT_FAILURE, "fi_allocinfo");
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	hints->fabric_attr->prov_name = strdup("weft");
	CHECK(fi_getinfo(FI_VERSION(1, 17), host, port, flags, hints,
			 &self.info));
	fi_freeinfo(hints);
	CHECK(fi_fabric(self.info->fabric_attr, &self.fabric, NULL));
	CHECK(fi_domain(self.fabric, self.info, &self.domain, NULL));
	CHECK(fi_eq_open(self.fabric, &eq_attr, &eq, NULL));
	CHECK(fi_cq_open(self.domain, &cq_attr, &self.cq, NULL));
}

/* The receive is posted before there is a connection, so no message can be
 * early. */
static void open_endpoint(struct fi_info *info)
{
	CHECK(fi_endpoint(self.domain, info, &self.ep, NULL));
	CHECK(fi_ep_bind(self.ep, &eq->fid, 0));
	CHECK(fi_ep_bind(self.ep, &self.cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_enable(self.ep));
	CHECK(fi_recv(self.ep, text, sizeof(text) - 1, NULL, 0, NULL));
}

static struct fi_info *await_event(uint32_t wanted)
{
	struct fi_eq_err_entry error = {0};
	struct fi_eq_cm_entry entry;
	uint32_t event;
	ssize_t status = fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0);

	if (status == -FI_EAVAIL && fi_eq_readerr(eq, &error, 0) > 0)
		errx(EXIT_FAILURE, "%s",
		     fi_eq_strerror(eq, error.prov_errno, error.err_data, NULL,
				    0));
	pair_check("fi_eq_sread", status);
	if (event != wanted)
		errx(EXIT_FAILURE, "event %u came in place of %u", event,
		     wanted);
	return entry.info;
}

static void send_text(const char *message)
{
	POST(&self, fi_inject(self.ep, message, strlen(message), 0));
}

static void serve(void)
{
	struct fi_info *request;
	struct fid_pep *pep;

	CHECK(fi_passive_ep(self.fabric, self.info, &pep, NULL));
	CHECK(fi_pep_bind(pep, &eq->fid, 0));
	CHECK(fi_listen(pep));
	request = await_event(FI_CONNREQ);
	open_endpoint(request);
	fi_freeinfo(request);
	CHECK(fi_accept(self.ep, NULL, 0));
	await_event(FI_CONNECTED);
	CHECK(fi_close(&pep->fid));
	pair_wait(&self);
	send_text(text);
	await_event(FI_SHUTDOWN);
}

static void call(const char *message)
{
	open_endpoint(self.info);
	CHECK(fi_connect(self.ep, self.info->dest_addr, NULL, 0));
	await_event(FI_CONNECTED);
	send_text(message);
	pair_wait(&self);
	printf("the server answered: %s\n", text);
	CHECK(fi_shutdown(self.ep, 0));
}

int main(int argc, char **argv)
{
	if ((argc != 3 && argc != 4) ||
	    (argc == 4 && strlen(argv[3]) >= sizeof(text)))
		errx(EXIT_USAGE, "give HOST PORT to serve, or HOST PORT TEXT "
				 "to call, with up to 255 bytes");
	open_fabric(argv[1], argv[2], argc == 3 ? FI_SOURCE : 0);
	if (argc == 3)
		serve();
	else
		call(argv[3]);
	CHECK(fi_close(&self.ep->fid));
	CHECK(fi_close(&self.cq->fid));
	CHECK(fi_close(&eq->fid));
	CHECK(fi_close(&self.domain->fid));
	CHECK(fi_close(&self.fabric->fid));
	fi_freeinfo(self.info);
	return EXIT_SUCCESS;
}
