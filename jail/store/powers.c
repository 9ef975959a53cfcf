// Work on the files of any of the caller's jails, whatever their owners and modes.
#include "jail/store/powers.h"

#include <unistd.h>

int powers_run(OwnerWork *work, void *argument, size_t size, Error *err) {
    if (geteuid() == 0)
        return work(argument, err);
    Identity ids;
    if (identity_for_image(0, 0, false, &ids, err) < 0)
        return -1;
    return owner_run_ignoring_modes(&ids, work, argument, size, err);
}
