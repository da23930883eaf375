/* One life.  It keeps a few operations of each kind going with every partner.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "soak.h"

enum {
	TASKS = 10, /* a write or read, a count, four sends and four receives */
	LONGEST = 1 << 19,
	/* A dead life's last write may land after its successor's first. */
	GENERATIONS = 16,
	KEY = 7,
};

enum duty {
	SENDING,
	RECEIVING,
	WRITING,
	READING,
	COUNTING,
};

struct task {
	struct partner *partner;
	enum duty duty;
	bool busy;
	double since;
	uint64_t number; /* of the message or the write */
	uint64_t buffer[LONGEST / 8];
};

struct partner {
	int seat;
	uint64_t life;
	fi_addr_t address;
	bool failed;
	uint64_t sent, awaited, received, count;
	struct task tasks[TASKS];
};

static struct slice {
	uint64_t count;
	uint64_t data[LONGEST / 8];
} memory[WORKERS][GENERATIONS];

static struct table *table;
static int my_seat;
static uint64_t my_life;
static struct node node;
static struct fid_mr *mr;
static struct partner partners[WORKERS];

static void require(bool truth, const struct task *task, const char *otherwise)
{
	static const char *const duties[] = {"send", "receive", "write", "read",
					     "count"};

	if (!truth)
		errx(EXIT_FAILURE, "life %llu with life %llu, %s %llu: %s",
		     (unsigned long long)my_life,
		     (unsigned long long)task->partner->life,
		     duties[task->duty], (unsigned long long)task->number,
		     otherwise);
}

static void must(int status, const char *call)
{
	if (status)
		errx(EXIT_FAILURE, "%s: %s", call, fi_strerror(-status));
}

/* Decides a transfer's length and every byte of it. */
static uint64_t seed_of(const struct task *task)
{
	uint64_t theirs = task->partner->life;
	uint64_t pair = task->duty == RECEIVING ? theirs << 32 | my_life
						: my_life << 32 | theirs;

	return scramble(scramble(pair) + 2 * task->number +
			(task->duty >= WRITING));
}

static size_t length_of(const struct task *task)
{
	uint64_t seed = seed_of(task);

	return (seed >> 8) % (LONGEST >> seed % 16);
}

static void fill(struct task *task)
{
	uint64_t seed = seed_of(task);

	for (size_t i = 0, words = (length_of(task) + 7) / 8; i < words; i++)
		task->buffer[i] = seed * (2 * i + 1);
}

static void verify(const struct task *task)
{
	uint64_t seed = seed_of(task), difference = 0, last;
	size_t length = length_of(task), i;

	for (i = 0; i < length / 8; i++)
		difference |= task->buffer[i] ^ seed * (2 * i + 1);
	last = seed * (2 * i + 1);
	require(!difference && !memcmp(&task->buffer[i], &last, length % 8),
		task, "the data is wrong");
	table->bytes += length;
}

static uint64_t offset_of(const void *place)
{
	return (const char *)place - (const char *)memory;
}

static ssize_t post_write(struct task *task, const struct slice *slice)
{
	struct iovec iov = {task->buffer, length_of(task)};
	struct fi_rma_iov target = {offset_of(slice->data), iov.iov_len, KEY};
	struct fi_msg_rma msg = {.msg_iov = &iov,
				 .iov_count = 1,
				 .addr = task->partner->address,
				 .rma_iov = &target,
				 .rma_iov_count = 1,
				 .context = task};

	fill(task);
	return fi_writemsg(node.ep, &msg, FI_DELIVERY_COMPLETE | FI_COMPLETION);
}

static ssize_t post(struct task *task)
{
	static const uint64_t one = 1;
	const struct slice *slice = &memory[my_seat][my_life % GENERATIONS];
	fi_addr_t address = task->partner->address;

	switch (task->duty) {
	case SENDING:
		task->number = task->partner->sent;
		fill(task);
		return fi_tsenddata(node.ep, task->buffer, length_of(task),
				    NULL, task->number, address, my_life, task);
	case RECEIVING:
		task->number = task->partner->awaited;
		return fi_trecv(node.ep, task->buffer, LONGEST, NULL, address,
				task->partner->life, 0, task);
	case WRITING:
		return post_write(task, slice);
	case READING:
		memset(task->buffer, 0, length_of(task));
		return fi_read(node.ep, task->buffer, length_of(task), NULL,
			       address, offset_of(slice->data), KEY, task);
	default:
		return fi_fetch_atomic(node.ep, &one, 1, NULL, task->buffer,
				       NULL, address, offset_of(&slice->count),
				       KEY, FI_UINT64, FI_SUM, task);
	}
}

static bool is_doomed(const struct partner *partner)
{
	return table->seats[partner->seat].doomed >= partner->life;
}

static void failed(struct task *task, const char *text)
{
	require(is_doomed(task->partner), task, text);
	task->partner->failed = true;
	table->errors++;
}

static void succeeded(struct task *task, const struct fi_cq_err_entry *entry)
{
	struct partner *partner = task->partner;

	if (task->duty == RECEIVING) {
		require(entry->data == task->number, task,
			"a message is lost, repeated or out of order");
		require(entry->len == length_of(task), task,
			"the length is wrong");
		verify(task);
		partner->received++;
		table->messages++;
	} else if (task->duty == WRITING) {
		task->duty = READING;
	} else if (task->duty == READING) {
		verify(task);
		task->duty = WRITING;
		task->number++;
	} else if (task->duty == COUNTING) {
		require(!task->number++ ||
				task->buffer[0] == partner->count + 1,
			task, "a step is lost or repeated");
		partner->count = task->buffer[0];
	}
	table->accesses += task->duty >= WRITING;
}

static bool collect(void)
{
	struct completion completion;
	bool any = false;

	for (; bare_poll(&node, &completion); any = true) {
		struct task *task = completion.entry.op_context;
		int error = completion.entry.err;

		/* A report of lost messages.  The numbers in those that arrive
		 * show that only a killed partner's are missing. */
		if (!task)
			continue;
		require(task->busy, task, "it completed twice");
		task->busy = false;
		task->since = seconds_now();
		if (!error)
			succeeded(task, &completion.entry);
		else if (error != FI_ENOKEY) /* between two registrations */
			failed(task, completion.text);
	}
	return any;
}

static void drive(struct task *task, bool ending, double now)
{
	struct partner *partner = task->partner;
	ssize_t status;

	if (!task->busy &&
	    (partner->failed || (ending && task->duty != RECEIVING)))
		return;
	require(now < task->since + PATIENCE, task, "it hangs");
	if (task->busy)
		return;
	status = post(task);
	task->busy = !status;
	if (status && status != -FI_EAGAIN)
		failed(task, fi_strerror((int)-status));
	partner->sent += task->busy && task->duty == SENDING;
	partner->awaited += task->busy && task->duty == RECEIVING;
}

static bool is_busy(const struct partner *partner, bool receives_count)
{
	for (int i = 0; i < TASKS; i++)
		if (partner->tasks[i].busy &&
		    (receives_count || partner->tasks[i].duty != RECEIVING))
			return true;
	return false;
}

/* Takes up with a seat's new life once all that waited on the old has ended. */
static void follow(struct partner *partner)
{
	struct seat *seat = &table->seats[partner->seat];
	uint64_t life = seat->life;
	struct node_name name = seat->name;

	atomic_thread_fence(memory_order_acquire);
	if (!life || life == partner->life || life != seat->life ||
	    (partner->life && (!partner->failed || is_busy(partner, true))))
		return;
	if (partner->life)
		must(fi_av_remove(node.av, &partner->address, 1, 0),
		     "fi_av_remove");
	must(fi_av_insert(node.av, name.bytes, 1, &partner->address, 0, NULL) -
		     1,
	     "fi_av_insert");
	partner->life = life;
	partner->failed = false;
	partner->sent = partner->awaited = partner->received = 0;
	for (int i = 0; i < TASKS; i++) {
		struct task *task = &partner->tasks[i];

		task->partner = partner;
		task->duty = i == 0   ? WRITING
			     : i == 1 ? COUNTING
			     : i % 2  ? SENDING
				      : RECEIVING;
		task->number = 0;
		task->since = seconds_now();
	}
}

/* Whether each has received all that the other sent. */
static bool settle_up(struct partner *partner)
{
	if (!partner->life || is_doomed(partner) || is_busy(partner, false))
		return false;
	table->seats[my_seat].sent[partner->seat] = partner->sent + 1;
	return table->seats[partner->seat].sent[my_seat] ==
	       partner->received + 1;
}

static bool turn(void)
{
	bool ending = table->ending, settled = ending;
	double now = seconds_now();

	for (int seat = 0; seat < WORKERS; seat++) {
		struct partner *partner = &partners[seat];

		partner->seat = seat;
		follow(partner);
		for (int i = 0; partner->life && i < TASKS; i++)
			drive(&partner->tasks[i], ending, now);
		settled &= ending && settle_up(partner);
	}
	return settled;
}

/* Doing it again revokes the rkeys that partners have cached. */
static void register_memory(void)
{
	if (mr)
		must(fi_close(&mr->fid), "fi_close");
	must(fi_mr_reg(node.domain, memory, sizeof(memory),
		       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &mr, NULL),
	     "fi_mr_reg");
}

static void take_seat(struct seat *seat)
{
	node.config.threading = my_life % 2 ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	node.config.progress =
		my_life % 3 ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	must(bare_open(&node, NULL), "opening an endpoint");
	register_memory();
	seat->life = 0;
	atomic_thread_fence(memory_order_release);
	seat->name.length = sizeof(seat->name.bytes);
	must(fi_getname(&node.ep->fid, seat->name.bytes, &seat->name.length),
	     "fi_getname");
	seat->life = my_life;
}

void worker_run(struct table *shared, int seat, uint64_t life)
{
	table = shared;
	my_seat = seat;
	my_life = life;
	take_seat(&table->seats[seat]);
	for (uint64_t dice = life; !turn();) {
		if (!collect())
			usleep(dice % 64 ? 20 : 3000);
		dice = scramble(dice);
		if (dice % 1024 == 0)
			register_memory();
	}
	table->seats[seat].finished = true;
	for (int other = 0; other < WORKERS; other++)
		for (; !table->seats[other].finished; usleep(100))
			fi_cq_read(node.tx, NULL, 0);
	must(fi_close(&mr->fid), "fi_close");
	must(bare_close(&node), "closing");
	exit(EXIT_SUCCESS);
}
