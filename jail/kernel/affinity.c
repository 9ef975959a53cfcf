#include "jail/kernel/affinity.h"

#include <sched.h>

enum { MAX_PROCESSORS = 8192 };

int affinity_restrict(double cpus, Error *err) {
    cpu_set_t allowed[MAX_PROCESSORS / CPU_SETSIZE], chosen[MAX_PROCESSORS / CPU_SETSIZE] = {0};
    if (sched_getaffinity(0, sizeof allowed, allowed) < 0)
        return fail_errno(err, "cannot read the processor affinity");
    // Start from the processor that we are running on, so that jails spread over the machine
    // instead of all taking the first ones.
    int here = sched_getcpu(), count = 0;
    for (size_t step = 0; step < MAX_PROCESSORS && count < cpus; step++) {
        size_t cpu = ((size_t)(here < 0 ? 0 : here) + step) % MAX_PROCESSORS;
        if (CPU_ISSET_S(cpu, sizeof allowed, allowed)) {
            CPU_SET_S(cpu, sizeof chosen, chosen);
            count++;
        }
    }
    return sched_setaffinity(0, sizeof chosen, chosen) < 0
               ? fail_errno(err, "cannot set the processor affinity")
               : 0;
}
