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

int powers_other_ids(IdSpan *others, Error *err) {
    Identity ids;
    if (identity_for_image(0, 0, false, &ids, err) < 0)
        return -1;
    // In an ordinary user's child the caller is 0:0, and every other id is a subordinate one.
    *others = ids.mode != IDS_RANGE ? (IdSpan){0}
              : geteuid() == 0      ? (IdSpan){ids.range_uid, ids.range_gid, ID_RANGE_SIZE}
                                    : (IdSpan){1, 1, UINT32_MAX};
    return 0;
}
