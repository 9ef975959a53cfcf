// The git repositories among a layer's changes.
//
// The files that hold a repository's history mean nothing one by one: a ref needs its objects, an
// index has to fit HEAD, and `git gc` rewrites them all without changing anything. So they are
// reviewed, applied and discarded as one change.
#pragma once

#include "jail/stage/changes.h"

typedef enum {
    REPOSITORY_MERGED,   // both sides have it; apply merges refs and index, and adds objects
    REPOSITORY_NEW,      // only the jail has it
    REPOSITORY_DELETED,  // only the host has it
    REPOSITORY_REFTABLE, // both have it, and its refs are in a format that only git can merge
} RepositoryKind;

typedef struct Repository {
    const char *path;      // of git's folder, relative to the mount; "" is the mount itself
    const char *work_tree; // relative to the mount too; NULL if it has none, or that is not known
    RepositoryKind kind;
    Changes files; // all in git's folder, with those of its submodules
    bool differs;  // one of the files that repository_holds() differs
    bool selected;
    bool is_listed;      // it is shown to the user
    struct Merge *merge; // see merge.h; NULL if it was not worked out
    Outcome outcome;     // before an apply, the predicted conflict or failure
    const char *error;   // why, in a sentence; may be NULL
} Repository;

typedef struct {
    Repository **items; // each comes before its submodules
    size_t count;
} Repositories;

// Finds them in a scan or a skim, and sets each change's `repository` and `part`.
Repositories repositories_find(const Layer *layer, const Changes *changes);

// Selects all of a repository's files if any of them is selected, and sets each change's
// `is_folded`.
void repositories_select(const Repositories *repositories);

// Error codes, distinct from every errno, for a repository that is held up by a conflict or a rule
// rather than by a failure.
enum { REPOSITORY_CONFLICT = 1000, REPOSITORY_DENIED };
// Sets `outcome` and `error` from a failure.
void repository_refuse(const Layer *layer, Repository *repository, const Error *err);

// Whether the change is applied and discarded as part of `repository`, rather than by itself.
bool repository_holds(const Repository *repository, const Change *change);
// The path of one of its changes, relative to git's folder.
const char *repository_inner_path(const Repository *repository, const Change *change);
// The change at a path in git's folder, or NULL.
Change *repository_file(Arena *arena, const Repository *repository, const char *path);
