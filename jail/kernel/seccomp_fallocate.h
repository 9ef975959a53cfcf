// The filter's rules for a disk limit that a watchdog holds. fallocate() takes gigabytes in
// milliseconds, which no watchdog could keep up with. The rules depend on the limit, so they are
// put together at launch, and go in front of the compiled rules.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FALLOCATE_STEPS = 22 };

// A call that would allocate more than `most` bytes fails with ENOSPC. A smaller one goes to the
// listener, which spaces them out. Without one it fails with EOPNOTSUPP, and glibc writes instead.
// The ioctls that do the same work keep their size behind a pointer, so they fail with ENOTTY.
// Writes the steps and returns their number. Any other call falls through them.
size_t seccomp_fallocate_rules(uint64_t most, bool listens,
                               struct sock_filter steps[FALLOCATE_STEPS]);
