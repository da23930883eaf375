/* The command line and the supervisor. */
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "soak.h"

static const char usage[] =
	"Usage: weft-soak [--seconds 600] [--seed 1]\n"
	"Checked traffic of every kind among processes that are killed at "
	"random.\nFI_WEFT_TRANSPORT chooses the transport.\n";

static struct table *table;
static pid_t pids[WORKERS];
static uint64_t lives[WORKERS];
static uint64_t last_life;

double seconds_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

uint64_t scramble(uint64_t value)
{
	value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
	value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
	return value ^ value >> 32;
}

static void start(int seat)
{
	lives[seat] = ++last_life;
	pids[seat] = fork();
	if (pids[seat] < 0)
		err(EXIT_FAILURE, "fork");
	if (pids[seat])
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	worker_run(table, seat, lives[seat]);
}

static void reap(int seat, int expected)
{
	int status;

	if (waitpid(pids[seat], &status, 0) < 0 || status != expected)
		errx(EXIT_FAILURE, "life %llu ended with status %#x",
		     (unsigned long long)lives[seat], status);
}

static void check_all_alive(void)
{
	int status;

	if (waitpid(-1, &status, WNOHANG) > 0)
		errx(EXIT_FAILURE, "a worker ended with status %#x", status);
}

/* Seat 0 is spared, so that one process lasts through it all.  A short pause
 * lets the next blow fall during a handshake. */
static void torment(uint64_t dice)
{
	int seat = 1 + (int)(dice % (WORKERS - 1));

	for (int polls = 0; table->seats[seat].life != lives[seat]; polls++) {
		if (polls > PATIENCE * 1000)
			errx(EXIT_FAILURE, "a worker does not start");
		check_all_alive();
		usleep(1000);
	}
	usleep((dice >> 8) % (dice & 0x30 ? 600000 : 30000));
	check_all_alive();
	if (dice & 0xc0) {
		table->seats[seat].doomed = lives[seat];
		kill(pids[seat], SIGKILL);
		reap(seat, SIGKILL);
		start(seat);
	} else {
		kill(pids[seat], SIGSTOP);
		usleep((dice >> 32) % 100000);
		kill(pids[seat], SIGCONT);
	}
}

static void finish(void)
{
	table->ending = true;
	alarm(3 * PATIENCE);
	for (int seat = 0; seat < WORKERS; seat++)
		reap(seat, 0);
	printf("%llu messages and %llu accesses checked, %llu MiB; %llu kills, "
	       "which failed %llu operations\n",
	       table->messages, table->accesses, table->bytes >> 20,
	       (unsigned long long)last_life - WORKERS, table->errors);
	if (!table->messages || !table->accesses || !table->errors)
		errx(EXIT_FAILURE, "that was too little to show anything");
}

static uint64_t number_for(const char *option)
{
	char *end;
	long long value = strtoll(optarg, &end, 10);

	if (end == optarg || *end || value < 0)
		errx(2, "--%s takes a whole number, not '%s'", option, optarg);
	return value;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{"seconds", required_argument, NULL, 't'},
		{"seed", required_argument, NULL, 's'},
		{"help", no_argument, NULL, 'h'},
		{0}};
	uint64_t seconds = 600, dice = 1;
	int letter;

	while ((letter = getopt_long(argc, argv, "h", options, NULL)) == 't' ||
	       letter == 's') {
		if (letter == 't')
			seconds = number_for("seconds");
		else
			dice = number_for("seed");
	}
	if (letter != -1 || optind < argc) {
		fputs(usage, letter == 'h' ? stdout : stderr);
		return letter == 'h' ? 0 : 2;
	}
	setenv("FI_PROVIDER", "weft", 1);
	setenv("FI_WEFT_IFACE", "lo", 0);
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (table == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	for (int seat = 0; seat < WORKERS; seat++)
		start(seat);
	for (double end = seconds_now() + (double)seconds;
	     seconds_now() < end || (!table->errors && last_life < 100);)
		torment(dice = scramble(dice));
	finish();
	return EXIT_SUCCESS;
}
