#ifndef WEFT_INFO_PRINT_H
#define WEFT_INFO_PRINT_H

#include "survey.h"

void print_survey(const struct survey *survey, bool as_json);

#endif
