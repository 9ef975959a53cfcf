// What the jail has changed in a staged mount, read from its layer.
#pragma once

#include "jail/stage/git/layout.h"
#include "jail/stage/layer.h"

#include <sys/stat.h>

// The name of the temporary file that apply and discard write and then rename into place. It is
// fixed so that the next run can remove one that a killed run left. A file of the jail's with this
// name is skipped.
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
    bool is_new;     // its Base is new or changed, and not saved yet
    bool hides;      // opaque: the host's entries below it do not show through
    bool unreadable; // it could not be examined, and `error` says why
    bool differs;    // the two sides differ; for a folder, ignoring its contents
    bool conflict;   // the host changed it too
    bool never_had;  // applying it would delete a host file that the jail never saw
    bool is_listed;  // shown to the user; a folder implied by its contents is not
    enum { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED } kind;
    bool denied; // a rule forbids writing it to the host
    bool hidden; // a rule forbids the jail to read the host's version
    bool selected;
    bool has_changes; // something below it differs
    bool needed;      // a folder that must be created for a change inside it
    // The repository whose git folder holds the path, and the path's role in that folder.
    struct Repository *repository;
    GitPart part;
    bool is_copied; // in a git folder: apply copies this file instead of merging it
    bool is_folded; // not listed by itself; its repository is listed instead
    Outcome outcome;
    bool explained;    // its outcome comes from an entry in it, or from its repository
    Node carried;      // the file as written, after OUTCOME_DONE
    const char *error; // of OUTCOME_FAILED
} Change;

typedef struct {
    Change **items; // a folder comes directly before what is in it
    size_t count;
} Changes;

// Lists every Change of the layer, each compared with the host's file. `mount_points` are relative
// paths to leave out. A path that cannot be examined is an `unreadable` change, and does not fail
// the scan.
int changes_scan(Layer *layer, const Strings *mount_points, Changes *changes, Error *err)
    MUST_CHECK;
// A cheaper scan, which enters only folders that the host has and compares nothing. That is enough
// to give every change a Base, its own or that of a folder above it. Fails with the code EAGAIN
// after `most` paths.
int changes_skim(Layer *layer, size_t most, Changes *changes, Error *err) MUST_CHECK;

// The changes at and below a path, in a whole scan. "" is the top.
Changes changes_below(const Changes *changes, const char *path);
// The change at a path, or NULL.
Change *changes_find(const Changes *changes, const char *path);

// Whether the layer keeps the host's entry at `path` from showing through. If in doubt, true.
bool layer_covers(const Layer *layer, const char *path);

// Reads a file's status. A missing file, and with `in_layer` a whiteout, gives mode 0. Returns -1
// with errno.
int node_read(int folder, const char *name, bool in_layer, Node *node) MUST_CHECK;
bool node_is_special(const Node *node);
