#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static atomic_int notes_sent, trap_at, trap_signal;
static off_t log_taken;

/* Empty if the file has gone. */
static const char *read_file(const char *path)
{
	static char text[4096];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = read(fd, text, sizeof(text) - 1);

	close(fd);
	text[length > 0 ? length : 0] = '\0';
	return text;
}

static bool all_threads_are(int rank, const char *states)
{
	char pattern[64];
	glob_t threads;
	bool all = true;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/stat",
		 job_pid(rank));
	glob(pattern, 0, NULL, &threads);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		const char *name_end =
			strrchr(read_file(threads.gl_pathv[i]), ')');

		all &= !name_end || strchr(states, name_end[2]);
	}
	globfree(&threads);
	return all;
}

void process_kill(int rank)
{
	job_excuse(rank);
	OK(kill(job_pid(rank), SIGKILL));
	for (unsigned int turns = 0; !all_threads_are(rank, "ZX");)
		test_pause(&turns, "a process to die");
}

void process_await_stop(int rank)
{
	for (unsigned int turns = 0; !all_threads_are(rank, "T");) {
		node_progress(NULL);
		test_pause(&turns, "a process to stop");
	}
}

void process_stop(int rank)
{
	OK(kill(job_pid(rank), SIGSTOP));
	process_await_stop(rank);
}

void process_resume(int rank)
{
	OK(kill(job_pid(rank), SIGCONT));
}

/* Takes the place of the C library's, for the provider too. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	const struct iovec *first = message->msg_iov;
	ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);

	if (sent >= 4 && first->iov_len >= 4 &&
	    !memcmp(first->iov_base, "Weft", 4) && ++notes_sent == trap_at)
		syscall(SYS_tgkill, getpid(), gettid(), trap_signal);
	return sent;
}

void process_trap_cm_msg(int count, int signal)
{
	trap_signal = signal;
	trap_at = notes_sent + count;
}

int process_cm_msgs_sent(void)
{
	return notes_sent;
}

long count_paths(const char *pattern)
{
	glob_t paths;
	long count;

	glob(pattern, GLOB_NOSORT, NULL, &paths);
	count = (long)paths.gl_pathc;
	globfree(&paths);
	return count;
}

long process_descriptors(void)
{
	return count_paths("/proc/self/fd/*");
}

struct footprint process_footprint(void)
{
	struct footprint footprint = {.descriptors = process_descriptors()};
	FILE *maps = fopen("/proc/self/smaps", "re");
	bool pool = false;
	char line[512];

	CHECK(maps);
	malloc_trim(0);
	while (fgets(line, sizeof(line), maps)) {
		pool |= strstr(line, "memfd:weft-segment") != NULL;
		if (strncmp(line, "Rss:", 4) != 0)
			continue;
		footprint.mappings++;
		footprint.memory +=
			pool ? 0 : strtol(line + 4, NULL, 10) * (long)KIB;
		pool = false;
	}
	fclose(maps);
	return footprint;
}

void process_deny(int system_call)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {COUNT_OF(steps), steps};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
		    SECCOMP_FILTER_FLAG_TSYNC, &filter))
		test_skip("no seccomp: %s", strerror(errno));
	CHECK(syscall(system_call, 0, 0, 0, 0, 0, 0) < 0 && errno == EPERM);
}

void process_unshare(int flags)
{
	if (unshare(flags))
		test_skip("no namespaces: %s", strerror(errno));
	if (flags & CLONE_NEWNS)
		OK(mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

void process_leave_pid_namespace(void)
{
	pid_t child;
	int status;

	process_unshare(CLONE_NEWPID);
	child = fork();
	if (child) {
		EQUAL(waitpid(child, &status, 0), child);
		_exit(status != 0);
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void process_become(int user)
{
	if (setgid(user) || setuid(user))
		test_skip("cannot become user %d: %s", user, strerror(errno));
	/* The change of user cleared it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void process_become_nobody(void)
{
	enum {
		NOBODY = 65534
	};
	const char *folder = getenv("FI_PROVIDER_PATH");

	/* The root of a user namespace has no other user, and no privilege. */
	if (geteuid() || !strstr(read_file("/proc/self/uid_map"), "4294967295"))
		return;
	/* That user may not be allowed down the path to the build. */
	if (folder) {
		process_unshare(CLONE_NEWNS);
		OK(mount(folder, "/run", NULL, MS_BIND, NULL));
		setenv("FI_PROVIDER_PATH", "/run", 1);
	}
	process_become(NOBODY);
}

void process_shell(const char *format, ...)
{
	char command[512] = "PATH=$PATH:/usr/sbin:/sbin; ";
	char *arguments[] = {"sh", "-ec", command, NULL};
	size_t used = strlen(command);
	va_list values;
	pid_t child;
	int status;

	va_start(values, format);
	vsnprintf(command + used, sizeof(command) - used, format, values);
	va_end(values);
	OK(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ));
	EQUAL(waitpid(child, &status, 0), child);
	if (status)
		test_fail("this failed: %s", command + used);
}

void log_capture(void)
{
	int fd = memfd_create("log", MFD_CLOEXEC);

	setenv("FI_LOG_LEVEL", "warn", 1);
	OK(fcntl(fd, F_SETFL, O_APPEND));
	EQUAL(dup2(fd, STDERR_FILENO), STDERR_FILENO);
	close(fd);
}

const char *log_take(void)
{
	static char text[64 * KIB];
	ssize_t length =
		pread(STDERR_FILENO, text, sizeof(text) - 1, log_taken);

	CHECK(length >= 0);
	text[length] = '\0';
	log_taken += length;
	return text;
}

void log_empty(void)
{
	OK(ftruncate(STDERR_FILENO, 0));
	log_taken = 0;
}
