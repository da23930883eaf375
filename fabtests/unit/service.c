/* The service thread, and the descriptors that a forked child drops. */
#include "base/service.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fork.h"
#include "unit.h"

struct probe {
	struct weft_client client;
	_Atomic uint64_t due;
	atomic_uint causes;
	sem_t served;
};

static uint64_t serve(struct weft_client *client, unsigned int causes)
{
	struct probe *probe = weft_container(client, struct probe, client);
	uint64_t due = atomic_exchange(&probe->due, WEFT_NEVER);

	probe->causes = causes;
	if (due == WEFT_NEVER)
		sem_post(&probe->served);
	return due;
}

static unsigned int next_causes(struct probe *probe)
{
	sem_wait(&probe->served);
	return probe->causes;
}

static void every_cause_is_served(void **state)
{
	struct probe probe = {.client.serve = serve, .due = WEFT_NEVER};
	int control = eventfd(0, 0), data = eventfd(1, 0);
	char why[WEFT_REASON_SIZE];
	struct weft_service service;
	uint64_t due;

	sem_init(&probe.served, 0, 0);
	weft_service_init(&service);
	assert_int_equal(
		weft_service_add(&service, &probe.client, control, why), 0);
	assert_int_equal(next_causes(&probe), 0);
	eventfd_write(control, 1);
	assert_int_equal(next_causes(&probe), WEFT_CAUSE_CONTROL);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(weft_client_arm(&probe.client, data), 0);
		assert_int_equal(next_causes(&probe), WEFT_CAUSE_DATA);
		weft_client_kick(&probe.client);
		assert_int_equal(next_causes(&probe), WEFT_CAUSE_KICK);
	}
	probe.due = due = weft_now() + 5 * WEFT_MS;
	weft_client_kick(&probe.client);
	assert_int_equal(next_causes(&probe), 0);
	assert_true(weft_now() >= due);

	weft_service_remove(&probe.client);
	eventfd_write(control, 1);
	weft_service_destroy(&service);
	assert_int_equal(sem_trywait(&probe.served), -1);
	close(control);
	close(data);
}

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

static void a_child_drops_only_adopted_descriptors(void **state)
{
	unsigned int generation = weft_fork_generation();
	int adopted = weft_fd_adopt(eventfd(0, 0)), reused, status;
	pid_t child;

	weft_fd_close(weft_fd_adopt(eventfd(0, 0)));
	reused = eventfd(0, 0);
	child = fork();
	if (!child)
		_exit(is_open(adopted) || !is_open(reused) ||
		      weft_fork_generation() == generation);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_true(is_open(adopted));
	assert_int_equal(weft_fork_generation(), generation);
	weft_fd_close(adopted);
	close(reused);
}

UNIT_MAIN(cmocka_unit_test(every_cause_is_served),
	  cmocka_unit_test(a_child_drops_only_adopted_descriptors))
