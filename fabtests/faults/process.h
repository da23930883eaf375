/* Doing things to processes, and seeing what they hold. */
#ifndef FAULTS_PROCESS_H
#define FAULTS_PROCESS_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* These return once it has happened. */
void process_kill(int rank);
void process_stop(int rank);
void process_await_stop(int rank);
void process_resume(int rank);

/* Raises a signal when this process has sent `count` more messages of the
 * handshake. */
void process_trap_cm_msg(int count, int signal);
int process_cm_msgs_sent(void);

struct footprint {
	long descriptors, mappings;
	/* Resident bytes, shared ones included.  shm's pools are left out: each
	 * endpoint has one of fixed size, which all its peers map. */
	long memory;
};

struct footprint process_footprint(void);
long process_descriptors(void);
/* How many paths match a pattern. */
long count_paths(const char *pattern);

/* From now on the system call fails with EPERM, in every thread. */
void process_deny(int system_call);
/* Skips the case unless these namespaces can be had. */
void process_unshare(int flags);
/* Goes on as process 1 of a new namespace, in which the others have no number.
 */
void process_leave_pid_namespace(void);
/* Skips the case unless this process can become that user. */
void process_become(int user);
/* Becomes an ordinary user who can read the provider, unless it is one. */
void process_become_nobody(void);
/* Runs a shell command, which must succeed. */
void process_shell(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

/* Diverts standard error, with libfabric's warnings if it has not started. */
void log_capture(void);
/* What has been written since the last call. */
const char *log_take(void);
void log_empty(void);

#endif
