/*
 * UCX's messages and error codes.  UCX prints its warnings on standard output;
 * while an interface is open they go to libfabric's log instead, unless the
 * user has configured UCX's own.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Newer versions of this header use the keyword of GNU C. */
#define asm __asm__
#include <ucs/debug/log_def.h>

#include "ucx.h"

#define UNUSED_SETTING "invalid configuration"
#define FORK_WARNER "uct_ib_fork_warn"

static atomic_int captures;
static bool user_wants_log;

/* UCX's latest complaint on this thread says more than its status does. */
static _Thread_local char complaint[WEFT_REASON_SIZE / 2];
static _Thread_local bool hushed;
static _Thread_local int hushed_errno;

__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
divert(const char *file, unsigned int line, const char *function,
       ucs_log_level_t level, const ucs_log_component_config_t *component,
       const char *format, va_list arguments)
{
	/* At each fork, even after the last interface has closed. */
	if (!strcmp(function, FORK_WARNER) && ucx_fork_is_safe())
		return UCS_LOG_FUNC_RC_STOP;
	if (!atomic_load(&captures) || level == UCS_LOG_LEVEL_FATAL ||
	    level > UCS_LOG_LEVEL_WARN)
		return UCS_LOG_FUNC_RC_CONTINUE;

	/* Says only that a default of ours is for a transport not in use. */
	if (!strncmp(format, UNUSED_SETTING, strlen(UNUSED_SETTING)))
		return UCS_LOG_FUNC_RC_STOP;

	if (hushed && !complaint[0])
		hushed_errno = errno;
	if (!hushed || !complaint[0])
		vsnprintf(complaint, sizeof(complaint), format, arguments);
	if (user_wants_log)
		return UCS_LOG_FUNC_RC_CONTINUE;
	if (!hushed)
		ucx_host->log(WEFT_LOG_WARN, "UCX: %s", complaint);
	return UCS_LOG_FUNC_RC_STOP;
}

/* UCX's handlers form a stack that others may push on, so ours stays. */
static void install(void)
{
	user_wants_log = getenv("UCX_LOG_LEVEL") || getenv("UCX_LOG_FILE");
	ucs_log_push_handler(divert);
}

void ucx_log_capture(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
	atomic_fetch_add(&captures, 1);
	ucx_log_forget();
}

void ucx_log_release(void)
{
	atomic_fetch_sub(&captures, 1);
}

void ucx_log_forget(void)
{
	complaint[0] = '\0';
}

void ucx_log_hush(void)
{
	ucx_log_forget();
	hushed = true;
	hushed_errno = 0;
}

int ucx_log_resume(void)
{
	hushed = false;
	return hushed_errno;
}

int ucx_error_code(ucs_status_t status)
{
	switch (status) {
	case UCS_OK:
		return 0;
	case UCS_ERR_NO_MEMORY:
		return -FI_ENOMEM;
	case UCS_ERR_INVALID_PARAM:
	case UCS_ERR_INVALID_ADDR:
		return -FI_EINVAL;
	case UCS_ERR_UNSUPPORTED:
		return -FI_EOPNOTSUPP;
	case UCS_ERR_NO_DEVICE:
		return -FI_ENODEV;
	case UCS_ERR_UNREACHABLE:
		return -FI_EHOSTUNREACH;
	case UCS_ERR_CONNECTION_RESET:
	case UCS_ERR_NOT_CONNECTED:
		return -FI_ECONNRESET;
	case UCS_ERR_TIMED_OUT:
	case UCS_ERR_ENDPOINT_TIMEOUT:
		return -FI_ETIMEDOUT;
	default:
		return -FI_EIO;
	}
}

int ucx_explain(ucs_status_t status, const char *what, char *why)
{
	weft_explain(why, 0, "%s: %s", what,
		     complaint[0] ? complaint : ucs_status_string(status));
	ucx_log_forget();
	return ucx_error_code(status);
}
