/* Event queues. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "common.h"

static struct fid_eq *open_eq(struct node *node, enum fi_wait_obj wait)
{
	struct fi_eq_attr attr = {
		.size = 64, .flags = FI_WRITE, .wait_obj = wait};
	struct fid_eq *eq;

	OK(fi_eq_open(node->fabric, &attr, &eq, NULL));
	test_own(&eq->fid);
	return eq;
}

static void write_event(struct fid_eq *eq, uint64_t data)
{
	struct fi_eq_entry entry = {.fid = &eq->fid, .data = data};

	RETURNS(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0),
		sizeof(entry));
}

static void expect_event(struct fid_eq *eq, uint64_t data, uint64_t flags)
{
	struct fi_eq_entry entry;
	uint32_t event;

	RETURNS(fi_eq_read(eq, &event, &entry, sizeof(entry), flags),
		sizeof(entry));
	EQUAL(event, FI_NOTIFY);
	EQUAL(entry.data, data);
}

TEST(eq, write_peek_read, 1)
{
	struct fid_eq *eq = open_eq(OPEN(.caps = FI_MSG), FI_WAIT_NONE);
	struct fi_eq_err_entry error = {0};
	uint32_t event;

	for (uint64_t i = 0; i < 40; i++)
		write_event(eq, i);
	for (uint64_t i = 0; i < 40; i++) {
		expect_event(eq, i, FI_PEEK);
		expect_event(eq, i, 0);
	}
	RETURNS(fi_eq_read(eq, &event, &error, sizeof(error), 0), -FI_EAGAIN);
	RETURNS(fi_eq_readerr(eq, &error, 0), -FI_EAGAIN);
	/* Closing discards this one. */
	write_event(eq, 0);
}

static void read_or_write(int index, void *eq)
{
	struct fi_eq_entry entry;
	uint32_t event;

	if (index == 0) {
		RETURNS(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0),
			sizeof(entry));
		EQUAL(entry.data, 9);
	} else {
		test_sleep(SETTLE);
		write_event(eq, 9);
	}
}

TEST(eq, blocking_read, 1)
{
	struct fid_eq *eq =
		open_eq(OPEN(.caps = FI_MSG, .threading = FI_THREAD_SAFE),
			FI_WAIT_UNSPEC);
	struct fi_eq_entry entry;
	uint32_t event;

	RETURNS(fi_eq_sread(eq, &event, &entry, sizeof(entry), 10, 0),
		-FI_EAGAIN);
	test_threads(2, read_or_write, eq);
}

TEST(eq, descriptor, 1)
{
	struct node *node = OPEN(.caps = FI_MSG);
	struct fid_eq *eq = open_eq(node, FI_WAIT_FD);
	struct fid *fid = &eq->fid;
	struct pollfd watch = {.events = POLLIN};

	OK(fi_control(fid, FI_GETWAIT, &watch.fd));
	for (uint64_t i = 0; i < 2; i++) {
		OK(fi_trywait(node->fabric, &fid, 1));
		EQUAL(poll(&watch, 1, 0), 0);
		write_event(eq, i);
		EQUAL(poll(&watch, 1, 0), 1);
		RETURNS(fi_trywait(node->fabric, &fid, 1), -FI_EAGAIN);
		expect_event(eq, i, 0);
	}
}

TEST(eq, bound_to_endpoint, 2)
{
	struct node *node = OPEN(.caps = FI_TAGGED, .disabled = true);

	OK(fi_ep_bind(node->ep, &open_eq(node, FI_WAIT_UNSPEC)->fid, 0));
	OK(fi_enable(node->ep));
	node_join(node);
	pass_message(node, 1, SMALL);
}

TEST(eq, short_buffer_loses_nothing, 1, .weft_only = true)
{
	struct fid_eq *eq = open_eq(OPEN(.caps = FI_MSG), FI_WAIT_NONE);
	char *sent = test_alloc(MEDIUM), *got = test_alloc(MEDIUM);
	uint32_t event;

	buffer_load(buffer_filled(MEDIUM, 1), sent, MEDIUM);
	RETURNS(fi_eq_write(eq, 77, sent, MEDIUM, 0), MEDIUM);
	RETURNS(fi_eq_read(eq, &event, got, MEDIUM - 1, 0), -FI_ETOOSMALL);
	RETURNS(fi_eq_read(eq, &event, got, MEDIUM, 0), MEDIUM);
	EQUAL(event, 77);
	buffer_check(buffer_copy_of(got, MEDIUM), MEDIUM, 1);
}

TEST(eq, never_overruns, 1, .weft_only = true)
{
	struct fid_eq *eq = open_eq(OPEN(.caps = FI_MSG), FI_WAIT_FD);

	for (uint64_t i = 0; i < 1000; i++)
		write_event(eq, i);
	for (uint64_t i = 0; i < 1000; i++)
		expect_event(eq, i, 0);
}

static void ignore(int number)
{
}

TEST(eq, signal_ends_the_wait, 1, .weft_only = true)
{
	struct fid_eq *eq = open_eq(OPEN(.caps = FI_MSG), FI_WAIT_UNSPEC);
	struct itimerval often = {{0, 10000}, {0, 10000}}, never = {0};
	struct fi_eq_entry entry;
	uint32_t event;

	OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	ssize_t status = fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0);

	OK(setitimer(ITIMER_REAL, &never, NULL));
	RETURNS(status, -FI_EAGAIN);
}

TEST(eq, misuse, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_MSG);
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_POLLFD};
	struct fi_eq_entry entry = {0};
	struct fid_eq *eq;
	uint32_t event;
	char text[8];
	int fd;

	RETURNS(fi_eq_open(node->fabric, &attr, &eq, NULL), -FI_ENOSYS);
	attr = (struct fi_eq_attr){.flags = FI_READ};
	RETURNS(fi_eq_open(node->fabric, &attr, &eq, NULL), -FI_EINVAL);
	attr.flags = 0;
	OK(fi_eq_open(node->fabric, &attr, &eq, NULL));
	test_own(&eq->fid);
	struct fid *fids[] = {&eq->fid, &node->av->fid};

	RETURNS(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0),
		-FI_EINVAL);
	RETURNS(fi_control(&eq->fid, FI_GETWAIT, &fd), -FI_ENODATA);
	RETURNS(fi_trywait(node->fabric, &fids[0], 1), -FI_EINVAL);
	RETURNS(fi_trywait(node->fabric, &fids[1], 1), -FI_EINVAL);
	CHECK(fi_eq_strerror(eq, FI_ENOKEY, NULL, text, sizeof(text)) == text);
	CHECK(!strncmp(text, fi_strerror(FI_ENOKEY), 7) && !text[7]);
}

TEST(eq, in_use_stays_open, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_MSG, .disabled = true);
	struct fid_eq *eq = open_eq(node, FI_WAIT_NONE);
	struct fid_fabric *fabric;

	OK(fi_ep_bind(node->ep, &eq->fid, 0));
	RETURNS(fi_close(&eq->fid), -FI_EBUSY);
	test_close(&node->ep->fid);
	test_close(&eq->fid);

	OK(fi_fabric(node->info->fabric_attr, &fabric, NULL));
	test_own(&fabric->fid);
	OK(fi_eq_open(fabric, &(struct fi_eq_attr){0}, &eq, NULL));
	test_own(&eq->fid);
	RETURNS(fi_close(&fabric->fid), -FI_EBUSY);
}

static uint64_t expect_completed(struct fid_eq *eq, uint32_t kind,
				 const struct fid *fid, const void *context)
{
	struct fi_eq_entry entry;
	uint32_t event;

	RETURNS(fi_eq_read(eq, &event, &entry, sizeof(entry), 0),
		sizeof(entry));
	EQUAL(event, kind);
	CHECK(entry.fid == fid && entry.context == context);
	return entry.data;
}

TEST(eq, insertions_and_their_errors, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_MSG);
	struct fid_eq *eq = open_eq(node, FI_WAIT_NONE);
	struct node_name name = node_name(node);
	char *names = test_alloc(2 * name.length), room[8] = "stale";
	struct fi_eq_err_entry error = {.err_data = room, .err_data_size = 8};
	struct fid_av *av;
	uint32_t event;

	OK(fi_av_open(node->domain, &(struct fi_av_attr){.flags = FI_EVENT},
		      &av, NULL));
	test_own(&av->fid);
	OK(fi_av_bind(av, &eq->fid, 0));
	/* The second name is blank. */
	memcpy(names, name.bytes, name.length);
	OK(fi_av_insert(av, names, 2, NULL, 0, names));
	RETURNS(fi_eq_read(eq, &event, room, sizeof(room), 0), -FI_EAVAIL);
	RETURNS(fi_eq_readerr(eq, &error, FI_PEEK), sizeof(error));
	CHECK(error.err_data == room && !*room && !error.err_data_size);
	RETURNS(fi_eq_readerr(eq, &error, 0), sizeof(error));
	CHECK(error.fid == &av->fid && error.context == names);
	EQUAL(error.data, 1);
	EQUAL(error.err, FI_EINVAL);
	RETURNS(fi_eq_readerr(eq, &error, 0), -FI_EAGAIN);
	EQUAL(expect_completed(eq, FI_AV_COMPLETE, &av->fid, names), 1);
}

TEST(eq, registrations, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_RMA);
	struct fid_eq *eq = open_eq(node, FI_WAIT_NONE);
	struct fid_domain *domain;
	struct fid_mr *mr;

	OK(fi_domain(node->fabric, node->info, &domain, NULL));
	test_own(&domain->fid);
	OK(fi_domain_bind(domain, &eq->fid, FI_REG_MR));
	OK(fi_mr_reg(domain, test_alloc(8), 8, FI_REMOTE_READ, 0, 1, 0, &mr,
		     node));
	test_own(&mr->fid);
	expect_completed(eq, FI_MR_COMPLETE, &mr->fid, node);
}
