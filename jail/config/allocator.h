// protobuf-c on an arena.
#pragma once

#include "jail/base/memory.h"

#include <protobuf-c/protobuf-c.h>

// What it unpacks lives as long as the arena, and needs no freeing of its own.
ProtobufCAllocator arena_allocator(Arena *arena);
