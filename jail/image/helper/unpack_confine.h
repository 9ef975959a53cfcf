// The confinement of the process that parses layers. It assumes that a layer can take it over.
#pragma once

#include "jail/base/error.h"

// Makes the folder `top` the root, closes every descriptor but `top` and `input`, erases the
// environment, and keeps only the capabilities that writing other owners' files takes. With
// `one_id` it needs no privilege. The process must have one thread, and each thread that it then
// has must call seccomp_apply_unpacker().
int unpack_confine(int top, int input, bool one_id, Error *err) MUST_CHECK;
