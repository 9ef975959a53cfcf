// Writing a merge into the host's repository: objects first, then refs, then the index.
#pragma once

#include "jail/stage/git/merge.h"

// The repository must be of the kind REPOSITORY_MERGED. Fails with the code EAGAIN if the host's
// git holds a lock or has changed a ref meanwhile; only objects have then been written, and the
// merge can be planned again.
int merge_deliver(const Merge *merge, Error *err) MUST_CHECK;
