// An event as a line of JSON. It is written by hand because it must be cut to a size, and because
// every file call waits for it.
#pragma once

#include "jail/base/buffer.h"
#include "jail/store/events.h"

// Both append one line with the present time, of less than EVENT_MAX_LINE bytes.
void event_line(Buffer *out, const JailEvent *event);
// The `limit` event that stands for `count` events that were not kept.
void event_line_dropped(Buffer *out, uint64_t count);
