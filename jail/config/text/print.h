// The part of the printer that text_differences() uses too.
#pragma once

#include "jail/config/text/field.h"

// Appends one value of `field` on one line. Two values are equal if they print the same.
void print_value(Buffer *out, const Field *field, const void *value);
