// Applies the permission rules to staged changes.
#pragma once

#include "jail/config/permissions.h"
#include "jail/stage/changes.h"

// Sets `denied` and `hidden` on each change. `dst` is the mount's place in the
// jail, and `rules` may be NULL.
void changes_mark_denied(const Changes *changes, const Permissions *rules, const char *dst);
