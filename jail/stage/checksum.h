// Serializes the messages of stage.proto with a checksum, so that damage is detected.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/memory.h"

#include <protobuf-c/protobuf-c.h>

// Appends the message, whose own `checksum` must be unset, and its checksum. Returns the latter.
uint32_t checksum_pack(Buffer *out, const ProtobufCMessage *message);
// The message, without its `checksum` field; or NULL if the bytes are not as they were packed.
// `checksum` may be NULL.
void *checksum_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, const char *data,
                      size_t length, uint32_t *checksum);

// Replaces the file `name` in `folder` atomically. Returns -1 with errno.
int file_replace(int folder, const char *name, const Buffer *bytes) MUST_CHECK;
