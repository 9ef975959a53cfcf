// Applies staged changes in a safe order: first the project's own files, then each git repository
// as a whole.
#pragma once

#include "jail/stage/git/merge.h"

// Applies the selected changes and repositories, and sets the outcome of each. Skips changes that a
// rule denies and, without `force`, those in conflict. Fails only if the bases cannot be stored.
int changes_apply(Layer *layer, const Changes *changes, const Repositories *repositories,
                  const MergeOptions *options, Error *err) MUST_CHECK;

// For diff: predicts the outcome of applying each selected repository, and lists its commits.
void changes_preview(const Layer *layer, const Changes *changes, const Repositories *repositories,
                     const MergeOptions *options);
