#include "common/explain.h"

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
