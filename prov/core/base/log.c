#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/descriptors.h"

struct fi_provider weft_provider = {.name = "weft"};

void weft_log(enum weft_log_level level, const char *format, ...)
{
	char text[2 * WEFT_REASON_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (level == WEFT_LOG_WARN)
		weft_warn("%s", text);
	else
		weft_inform("%s", text);
}

void weft_announce(const char *why)
{
	fprintf(stderr, "weft: %s\n", why);
}

void weft_complain(const char *why)
{
	/* Middleware calls fi_getinfo many times over. */
	static _Atomic uint64_t last;
	uint64_t hash = weft_hash_bytes(why, strlen(why), 0);

	if (atomic_exchange(&last, hash) != hash)
		weft_announce(why);
}

int weft_explain_limit(char *why, int status)
{
	if (!status || strstr(why, "ulimit"))
		return status;
	if (status == -FI_EMFILE || weft_descriptors_are_scarce())
		weft_append(
			why, WEFT_REASON_SIZE,
			" (at or near the descriptor limit: raise ulimit -n)");
	else if (status == -FI_ENOMEM)
		weft_append(why, WEFT_REASON_SIZE,
			    " (check the address-space limit, ulimit -v)");
	return status;
}

int weft_explain_errno(char *why, const char *action)
{
	int error = errno;

	weft_explain(why, 0, "cannot %s: %s", action, strerror(error));
	return weft_explain_limit(why, -error);
}
