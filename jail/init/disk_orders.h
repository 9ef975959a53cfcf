// Init's side of the disk limit: it kills the jobs that the meter names.
#pragma once

#include "jail/init/jobs.h"

// Call it when `jobs->disk_meter` is readable. It fails if the meter is gone, and the jail must
// then end, because nothing holds its limit.
int disk_orders_obey(Jobs *jobs, Error *err) MUST_CHECK;
