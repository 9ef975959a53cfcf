#include "jail/init/disk_orders.h"

#include "jail/base/fd.h"
#include "jail/wire/disk_question.h"

#include <errno.h>

// No result tells of a job whose command has already ended, so the log does.
static void log_background_kill(const Jobs *jobs, int error) {
    Stockade__Event event = STOCKADE__EVENT__INIT;
    PROTO_SET(&event, hit_disk_limit, true);
    event.notice = error ? "background processes were killed, because disk use cannot be measured"
                         : "background processes were killed, because they took the jail past its "
                           "disk limit";
    (void)!control_send(jobs->control, &event.base, NULL);
}

int disk_orders_obey(Jobs *jobs, Error *err) {
    DiskKill order;
    if (fd_read(jobs->disk_meter, &order, sizeof order) != sizeof order)
        return fail(err, EPIPE,
                    "the jail was stopped, because the meter of its disk limit is gone");
    Job *job = jobs_find(jobs, order.job);
    if (!job || job->state == JOB_DYING)
        return 0;
    if (job->end_reported && job->ended.reason != STOCKADE__REASON__REASON_DISK)
        log_background_kill(jobs, order.error);
    job->disk_error = order.error;
    job_kill(job, STOCKADE__REASON__REASON_DISK);
    return 0;
}
