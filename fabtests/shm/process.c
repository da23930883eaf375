/* Peers in other processes, and the traffic that passes between them. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

enum {
	CONVERSATION_FRAMES = 20000,
	LOST_WAKE_UP_MS = 20000,
};

/* Replaces our offer with the one from the other end of `socket`. */
static void swap_offers(int socket, struct weft_offer *offer)
{
	const size_t fd_bytes = (size_t)offer->fd_count * sizeof(int);
	alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof(offer->fds))] = "";
	struct iovec whole = {offer, sizeof(*offer)};
	struct msghdr message = {.msg_iov = &whole,
				 .msg_iovlen = 1,
				 .msg_control = space,
				 .msg_controllen = CMSG_SPACE(fd_bytes)};
	struct cmsghdr *rights = (struct cmsghdr *)space;

	*rights = (struct cmsghdr){CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(rights), offer->fds, fd_bytes);
	assert_int_equal(sendmsg(socket, &message, 0), sizeof(*offer));
	mock_close_offer(offer);
	assert_int_equal(recvmsg(socket, &message, 0), sizeof(*offer));
	memcpy(offer->fds, CMSG_DATA(rights), fd_bytes);
}

static void meet(struct weft_peer *peer, struct weft_iface *iface, int socket)
{
	struct weft_offer offer;

	mock_prepare(peer, iface, &offer);
	peer->socket = socket;
	swap_offers(socket, &offer);
	assert_int_equal(mock_connect(peer, &offer), 0);
}

void mock_abort_on_failure(bool on)
{
	setenv("CMOCKA_TEST_ABORT", on ? "1" : "0", 1);
}

static pid_t fork_dependent(void)
{
	pid_t child = fork();

	assert_true(child >= 0);
	if (!child) {
		mock_abort_on_failure(true);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	}
	return child;
}

pid_t mock_fork(struct weft_peer *peer, struct weft_iface *iface,
		void (*body)(struct weft_peer *))
{
	int ends[2];
	pid_t child;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	child = fork_dependent();
	close(ends[!!child]);
	meet(peer, child ? iface : NULL, ends[!child]);
	if (child)
		return child;
	body(peer);
	mock_close(peer);
	_exit(0);
}

void mock_join(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

void mock_kill(pid_t child)
{
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
}

void mock_isolate(void (*body)(void))
{
	pid_t child = fork_dependent();

	if (!child) {
		body();
		_exit(0);
	}
	mock_join(child);
}

void mock_need_copying(void)
{
	static char byte;
	const struct iovec iov = {&byte, 1};
	pid_t child = fork_dependent();
	bool allowed;

	if (!child)
		pause();
	allowed = process_vm_readv(child, &iov, 1, &iov, 1, 0) == 1;
	mock_kill(child);
	if (!allowed)
		skip();
}

void mock_deny(int call, int error)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = {COUNT(steps), steps};

	assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter),
			 0);
}

static void sleep_on_doorbell(struct weft_peer *peer)
{
	struct pollfd bell = {peer->socket, POLLIN, 0};
	char ring;

	if (shm_arm(peer->iface))
		return;
	if (poll(&bell, 1, LOST_WAKE_UP_MS) != 1)
		fail_msg("a wake-up was lost");
	recv(peer->socket, &ring, 1, MSG_DONTWAIT);
}

static size_t length_of(uint64_t number)
{
	static const size_t bounds[] = {SHM_INLINE, 2048,	SHM_INLINE,
					SHM_CHUNK,  SHM_INLINE, 300};

	return number * 2654435761U %
	       (bounds[number / 500 % COUNT(bounds)] + 1);
}

/* Stretches of spinning let the fences be dropped, so that the next sleep must
 * bring them back.  Some stretches are in lockstep, and some fill the ring. */
void mock_converse(struct weft_peer *peer)
{
	unsigned int misses = 0;

	while (peer->sent < CONVERSATION_FRAMES ||
	       peer->received < CONVERSATION_FRAMES) {
		bool lockstep = peer->sent % 2000 < 100;
		bool sent = peer->sent < CONVERSATION_FRAMES &&
			    (!lockstep || peer->sent <= peer->received) &&
			    mock_send(peer, length_of(peer->sent)) == WEFT_DONE;

		if (sent || shm_poll(peer->iface))
			misses = 0;
		else if (++misses > (peer->sent / 1100 % 2 ? 1000 : 0))
			sleep_on_doorbell(peer);
		assert_int_equal(peer->failure, 0);
	}
}
