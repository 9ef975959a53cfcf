// The verbs of stockade-image. Each gets the words after its name, and fills the JSON object that
// main() prints.
#pragma once

#include "jail/base/error.h"

#include <jansson.h>

// BLOBS_FOLDER REFERENCE [--plain-http] [--progress]
int fetch_verb(int argc, char **argv, json_t *answer, Error *err) MUST_CHECK;
// BLOBS_FOLDER MANIFEST_DIGEST EMPTY_FOLDER [--one-id]
int unpack_verb(int argc, char **argv, json_t *answer, Error *err) MUST_CHECK;
