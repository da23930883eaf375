#include "common/memlock.h"

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives the initial user namespace this inode. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU

/* The root of a rootless container has the capability, but to no effect. */
static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3,
						  0};
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = {0};
	struct stat users;

	syscall(SYS_capget, &header, caps);
	return caps->effective & CAP_TO_MASK(CAP_IPC_LOCK) &&
	       (stat("/proc/self/ns/user", &users) ||
		users.st_ino == INITIAL_USER_NAMESPACE);
}

size_t weft_lockable_bytes(void)
{
	struct rlimit limit;

	if (may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return SIZE_MAX;
	return limit.rlim_cur;
}
