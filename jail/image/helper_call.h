// Running stockade-image, the program that fetches and unpacks.
#pragma once

#include "jail/image/store.h"

// Its path. NULL if it is not installed, and `err` then says what to install.
const char *image_helper_find(Arena *arena, Error *err);

// Runs `argv`, which starts with that path, and returns the JSON object that it prints; NULL on
// failure. It shares the caller's stderr and terminal, and dies with the caller.
json_t *image_helper_call(const char *const *argv, Error *err);
