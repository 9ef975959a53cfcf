// What the jail has changed in a staged mount, read from its layer.
#pragma once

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
} Node;

typedef enum {
    OUTCOME_NONE,
    OUTCOME_DONE,
    OUTCOME_CONFLICT,
    OUTCOME_HELD_BACK, // a permission rule denies it
    OUTCOME_SKIPPED,   // it is no file, folder or symlink, or is named DRAFT
    OUTCOME_FAILED,
} Outcome;

// A path that is in the layer, that the layer hides, or that the jail has deleted from it.
typedef struct Change {
    const char *path; // relative to the mount
    struct Change *parent;
    Node host, staged;
    Stockade__Base *base;
    bool is_new;    // its base is not stored yet
    bool hides;     // the host's entries below it do not show through
    bool differs;   // it is a change; for a folder, apart from what is in it
    bool conflict;  // the host changed it too
    bool is_listed; // a person needs to see it, unlike a folder that goes with its contents
    enum { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED } kind;
    bool denied; // it may not reach the host
    bool hidden; // the jail may not read the host's
    bool selected;
    bool has_changes; // below it
    bool needed;      // a folder that has to be made for what goes into it
    Outcome outcome;
    bool explained;    // its outcome is that of something in it
    Node carried;      // what OUTCOME_DONE left
    const char *error; // of OUTCOME_FAILED
} Change;

typedef struct {
    Change **items; // a folder comes directly before what is in it
    size_t count;
} Changes;

// Every such path, compared with the host's. `mount_points` are relative paths to leave out.
int changes_scan(Layer *layer, const Strings *mount_points, Changes *changes, Error *err)
    MUST_CHECK;
// Only the paths in folders that both sides have, and without comparing them: enough to give every
// change a base, its own or that of a folder above it.
int changes_skim(Layer *layer, Changes *changes, Error *err) MUST_CHECK;

// A whiteout reads as nothing in a layer. Returns -1 with errno.
int node_read(int folder, const char *name, bool in_layer, Node *node) MUST_CHECK;
bool node_is_special(const Node *node);
// Opens a path below `root` and follows no symlink; with O_PATH | O_NOFOLLOW it may end in one.
int stage_open(int root, const char *path, int flags) MUST_CHECK;
