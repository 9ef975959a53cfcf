// The caller's side of a file tool's channel.
#pragma once

#include "jail/base/error.h"
#include "jail/wire/channel.h"

// Where a write's bytes come from and a read's go: `buffer` if it is set, else `fd`.
typedef struct {
    Buffer *buffer;
    int fd;
    bool has_size;
    uint64_t size; // a write from `fd` is dropped unless it has this many
} FileData;

// Sends the request, moves its data, and gives the reply, which lives in `arena`. If the tool ends
// without one, the code is ENOMSG; if the reader of `fd` leaves, ESHUTDOWN. After a failure, close
// the channel: that drops a write.
int files_call(Arena *arena, int channel, const Stockade__FileRequest *request,
               const FileData *data, Stockade__FileReply **reply, Error *err) MUST_CHECK;
