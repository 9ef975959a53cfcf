// The checks that keep a branch from moving without its files. If it did, one side's next
// `git commit -a` would silently undo the other's work.
#pragma once

#include "jail/stage/git/merge.h"

// Fails with a conflict if the checked-out branch has to wait. With `is_preview` it judges an apply
// that has not begun; otherwise the project's own files and the submodules have their outcomes.
int work_tree_check(const Merge *merge, const Changes *changes, const Repositories *repositories,
                    bool is_preview, Error *err) MUST_CHECK;
