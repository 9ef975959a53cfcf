// What the fuzz targets share. A target aborts when a property does not hold.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

// What is left of an input, or a field of it.
typedef struct {
    const char *data;
    size_t length;
} Input;

// Each target defines this. The arena is freed afterwards.
void fuzz(Arena *arena, Input input);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

// 0 at the end of the input.
char take_byte(Input *input);
// Up to the next unit separator (0x1f), or to the end.
Input take_field(Input *input);
// A field as a string, which ends at its first NUL.
char *take_text(Arena *arena, Input *input);

// Whether `status` is a success. A failure must have left a message in `err`, which this clears.
bool succeeded(int status, Error *err);

// A file in memory that holds `content`, to be read from its start.
int memory_file(Input content);

// The message prints as UTF-8 that parses, and what it parses to prints the same.
void check_printing(Arena *arena, const ProtobufCMessage *message);
