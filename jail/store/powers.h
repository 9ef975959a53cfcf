// Work on the files of any of the caller's jails, whatever their owners and modes.
#pragma once

#include "jail/kernel/owner.h"

// Runs `work` in a child that dies with the caller, or for root in place. The caller sees what it
// wrote to the `size` bytes at `argument`.
int powers_run(OwnerWork *work, void *argument, size_t size, Error *err) MUST_CHECK;
