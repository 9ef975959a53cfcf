// The file tools of a named jail, which wakes if need be.
#pragma once

#include "jail/client/file_call.h"
#include "jail/store/store.h"

// As files_call(). The code is ESTALE if the jail has to be restarted to renew its permissions.
int named_files(const Store *store, const Stockade__FileRequest *request, const FileData *data,
                Stockade__FileReply **reply, Error *err) MUST_CHECK;
