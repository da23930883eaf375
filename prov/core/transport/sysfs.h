/* Reading the kernel's attribute files. */
#ifndef WEFT_TRANSPORT_SYSFS_H
#define WEFT_TRANSPORT_SYSFS_H

#include "base/common.h"

/* Reads the file that `format` names, less its last newline.  On failure the
 * text is empty. */
bool weft_sysfs_read(char *text, size_t size, const char *format, ...)
	WEFT_PRINTF(3, 4);

#endif
