#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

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

void weft_complain(const char *why)
{
	/* Middleware calls fi_getinfo many times over. */
	static _Atomic uint64_t last;
	uint64_t hash = weft_hash_bytes(why, strlen(why), 0);

	if (atomic_exchange(&last, hash) != hash)
		fprintf(stderr, "weft: %s\n", why);
}

int weft_explain(char *why, int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why, WEFT_REASON_SIZE, format, arguments);
	va_end(arguments);
	return status;
}

int weft_explain_errno(char *why, const char *action)
{
	int error = errno;
	const char *limit = "";

	if (error == EMFILE)
		limit = " (raise the descriptor limit, ulimit -n)";
	else if (error == ENOMEM)
		limit = " (check the address-space limit, ulimit -v)";
	return weft_explain(why, -error, "cannot %s: %s%s", action,
			    strerror(error), limit);
}

void weft_append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, size - used, format, arguments);
	va_end(arguments);
}
