#include "jail/init/disk_orders.h"

#include "jail/base/fd.h"
#include "jail/wire/disk_question.h"

#include <errno.h>

int disk_orders_obey(Jobs *jobs, Error *err) {
    DiskKill order;
    if (fd_read(jobs->disk_meter, &order, sizeof order) != sizeof order)
        return fail(err, EPIPE,
                    "the jail was stopped, because the meter of its disk limit is gone");
    Job *job = jobs_find(jobs, order.job);
    if (!job || job->state == JOB_DYING)
        return 0;
    job->disk_error = order.error;
    kills_kill(job, STOCKADE__REASON__REASON_DISK,
               order.error ? "disk use cannot be measured"
                           : "they took the jail past its disk limit");
    return 0;
}
