// protobuf-c on an arena.
#pragma once

#include "jail/base/memory.h"

#include <protobuf-c/protobuf-c.h>

// Messages unpacked with it live as long as the arena, and need not be freed.
ProtobufCAllocator arena_allocator(Arena *arena);
