#include "common/explain.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <weft/transport.h>

int weft_explain(char *why, int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why, WEFT_REASON_SIZE, format, arguments);
	va_end(arguments);
	return status;
}

void weft_append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, size - used, format, arguments);
	va_end(arguments);
}

int weft_explain_memory(char *why, const char *action)
{
	int error = errno;
	const char *limit = "";

	if (error == EMFILE)
		limit = " (raise the descriptor limit, ulimit -n)";
	else if (error == ENFILE)
		limit = " (raise the host's descriptor limit, fs.file-max)";
	else if (error == ENOMEM)
		limit = " (check free memory, the address-space limit, "
			"ulimit -v, and vm.max_map_count)";
	else if (error == EAGAIN)
		limit = " (raise the locked-memory limit, ulimit -l)";
	else if (error == EFBIG)
		limit = " (raise the file-size limit, ulimit -f)";
	weft_explain(why, 0, "cannot %s: %s%s", action, strerror(error), limit);
	if (error == EAGAIN || error == EFBIG)
		return -FI_ENOMEM;
	return error == ENFILE ? -FI_EMFILE : -error;
}
