#ifndef WEFT_INFO_PRINT_H
#define WEFT_INFO_PRINT_H

#include "survey.h"

void print_summary(const struct survey *survey);
void print_transports(const struct survey *survey);

#endif
