// What the jail has changed in a staged mount, read from its layer.
#pragma once

#include "jail/stage/git/layout.h"
#include "jail/stage/layer.h"

#include <sys/stat.h>

// What apply and discard write before they rename it. It is always the same name, so that the next
// run clears away what a killed one left. The jail's own file of that name is skipped.
#define DRAFT ".stockade-draft"

typedef struct {
    mode_t mode; // with its type; 0 if nothing is there
    uint64_t size, inode;
    int64_t mtime, ctime, btime; // btime is 0 where the file system has none
    uid_t uid;
    gid_t gid;
    uint32_t links;
    int64_t deleted_at; // for a whiteout, its ctime
} Node;

typedef enum {
    OUTCOME_NONE,
    OUTCOME_DONE,
    OUTCOME_CONFLICT,
    OUTCOME_HELD_BACK, // a permission rule denies it
    OUTCOME_SKIPPED,   // it is no file, folder or symlink, or is named DRAFT
    OUTCOME_FAILED,
    OUTCOME_KEPT, // the host's version stays, and the path is no longer a change
} Outcome;

// A path that is in the layer, that the layer hides, or that the jail has deleted from it.
typedef struct Change {
    const char *path; // relative to the mount
    struct Change *parent;
    Node host, staged;
    Stockade__Base *base;
    bool is_new;     // its base, or a part of it, is not stored yet
    bool hides;      // the host's entries below it do not show through
    bool unreadable; // it could not be examined, and `error` says why
    bool differs;    // it is a change; for a folder, apart from what is in it
    bool conflict;   // the host changed it too
    bool never_had;  // applying it would delete something of the host's that the jail never had
    bool is_listed;  // a person needs to see it, unlike a folder that goes with its contents
    enum { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED } kind;
    bool denied; // it may not reach the host
    bool hidden; // the jail may not read the host's
    bool selected;
    bool has_changes; // below it
    bool needed;      // a folder that has to be made for what goes into it
    // The git repository whose own folder holds it, and what it is to that repository.
    struct Repository *repository;
    GitPart part;
    bool is_copied; // of those that the repository stands for: apply writes this very file
    bool is_folded; // a person sees its repository in its place
    Outcome outcome;
    bool explained;    // its outcome is that of something in it, or of its repository
    Node carried;      // what OUTCOME_DONE left
    const char *error; // of OUTCOME_FAILED
} Change;

typedef struct {
    Change **items; // a folder comes directly before what is in it
    size_t count;
} Changes;

// Every such path, compared with the host's. `mount_points` are relative paths to leave out. A path
// that cannot be examined is an `unreadable` change, and does not fail the scan.
int changes_scan(Layer *layer, const Strings *mount_points, Changes *changes, Error *err)
    MUST_CHECK;
// Only the paths in folders that the host has, and without comparing them: enough to give every
// change a base, its own or that of a folder above it. Fails with the code EAGAIN past `most`.
int changes_skim(Layer *layer, size_t most, Changes *changes, Error *err) MUST_CHECK;

// The changes at and below a path, in a whole scan. "" is the top.
Changes changes_below(const Changes *changes, const char *path);
// The change at a path, or NULL.
Change *changes_find(const Changes *changes, const char *path);

// Whether the layer keeps the host's entry at `path` from showing through. If in doubt, true.
bool layer_covers(const Layer *layer, const char *path);

// A whiteout reads as nothing in a layer. Returns -1 with errno.
int node_read(int folder, const char *name, bool in_layer, Node *node) MUST_CHECK;
bool node_is_special(const Node *node);
