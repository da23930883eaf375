#include "base/fork.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool *adopted; /* by descriptor */
static size_t capacity;
static unsigned int generation;
static void (*_Atomic first_in_child)(void);

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void in_child(void)
{
	if (first_in_child)
		first_in_child();
	for (size_t fd = 0; fd < capacity; fd++) {
		if (adopted[fd])
			close((int)fd);
		adopted[fd] = false;
	}
	generation++;
	unlock();
}

static void install(void)
{
	pthread_atfork(lock, unlock, in_child);
}

static bool make_room(size_t fd)
{
	size_t wanted = 2 * fd + 64;
	bool *grown;

	if (fd < capacity)
		return true;
	grown = realloc(adopted, wanted);
	if (!grown)
		return false;
	memset(grown + capacity, 0, wanted - capacity);
	adopted = grown;
	capacity = wanted;
	return true;
}

void weft_fd_expect(void)
{
	pthread_once(&once, install);
	lock();
}

int weft_fd_arrived(int fd)
{
	if (fd >= 0 && make_room((size_t)fd)) {
		adopted[fd] = true;
	} else if (fd >= 0) {
		close(fd);
		fd = -1;
		errno = ENOMEM;
	}
	unlock();
	return fd;
}

int weft_fd_adopt_pair(int *fds)
{
	int made[2], ret;

	weft_fd_expect();
	ret = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0,
			 made);
	if (!ret && make_room(weft_max(made[0], made[1]))) {
		adopted[fds[0] = made[0]] = adopted[fds[1] = made[1]] = true;
	} else if (!ret) {
		close(made[0]);
		close(made[1]);
		errno = ENOMEM;
		ret = -1;
	}
	unlock();
	return ret;
}

void weft_fd_close(int fd)
{
	if (fd < 0)
		return;
	lock();
	adopted[fd] = false;
	close(fd);
	unlock();
}

void weft_fork_run_first(void (*handler)(void))
{
	pthread_once(&once, install);
	first_in_child = handler;
}

unsigned int weft_fork_generation(void)
{
	pthread_once(&once, install);
	return generation;
}
