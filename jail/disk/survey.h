// The processes of a job, as the host's /proc shows them: whether they have run, what they have
// written, and the deleted files that they keep alive.
#pragma once

#include "jail/disk/held_files.h"

// Updates the job's totals and clues. With `files`, it also searches each process's descriptors and
// mappings, which costs far more. Sets `first_error` as error_keep_first() does.
void survey_job(DiskJob *job, HeldFiles *files, Error *first_error);
