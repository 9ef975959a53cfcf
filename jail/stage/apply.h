// The order of an apply: the project's own files, and then each git repository as a whole.
#pragma once

#include "jail/stage/git/merge.h"

// Sets the outcome of each selected change and repository. Leaves out what is denied and, without
// `force`, what is in conflict. Fails only if the bases cannot be stored.
int changes_apply(Layer *layer, const Changes *changes, const Repositories *repositories,
                  const MergeOptions *options, Error *err) MUST_CHECK;

// For diff: works out what an apply would make of each selected repository, and lists its commits.
void changes_preview(const Layer *layer, const Changes *changes, const Repositories *repositories,
                     const MergeOptions *options);
