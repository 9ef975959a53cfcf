// Checks that a branch does not move unless the work tree's files move with it. Otherwise one
// side's next `git commit -a` would silently revert the other's work.
#pragma once

#include "jail/stage/git/merge.h"

// Fails with a conflict if the checked-out branch must not move yet. With `is_preview` it predicts
// this for an apply that has not begun. Otherwise, call it after the project's files and the
// submodules are applied.
int work_tree_check(const Merge *merge, const Changes *changes, const Repositories *repositories,
                    bool is_preview, Error *err) MUST_CHECK;
