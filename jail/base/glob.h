// Globs over paths. Any number of patterns share one tree with a node for each component, and a
// path is matched a name at a time, so a walk does no work twice and nothing is exponential.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

enum { GLOB_MAX_LENGTH = 4096, GLOB_MAX_EXPANSIONS = 1024, GLOB_MAX_NODES = 1 << 18 };

typedef enum {
    GLOB_LITERAL, // one name
    GLOB_WILD,    // has "*", "?" or a set
    GLOB_DEEP,    // "**"
} GlobKind;

typedef struct GlobNode GlobNode;
typedef struct GlobIndex GlobIndex;
typedef struct {
    GlobNode **items;
    size_t count;
} GlobNodes;

struct GlobNode {
    GlobKind kind;
    const char *text; // for a literal, without escapes
    GlobNode *parent, *deep;
    GlobNodes literals, wild;
    GlobIndex *index; // of `wild`
    void *data;       // the owner's
    GlobNode *chain;  // in the set's hash table
    bool listed;      // while a state is being built
};

typedef struct {
    Arena *arena;
    GlobNode *root;
    GlobNode **table;
    size_t count, capacity;
} GlobSet;

GlobSet glob_set(Arena *arena);
// The child of `parent` for one component, made if needed.
GlobNode *glob_child(GlobSet *set, GlobNode *parent, GlobKind kind, const char *text);
// The node for a path that is no pattern.
GlobNode *glob_add_path(GlobSet *set, const char *path);
// Adds a pattern from glob_expand() below `from`, and gives its last node.
int glob_add(GlobSet *set, GlobNode *from, const char *pattern, GlobNode **end, Error *err)
    MUST_CHECK;

// The nodes that a path leads to. It matches the patterns that end at one of them.
typedef struct {
    GlobNode **items;
    size_t count, capacity;
} GlobState;

GlobState glob_start(const GlobSet *set);
// With `hide_dots`, only a dot in the pattern matches one at the start of the name.
GlobState glob_step(const GlobSet *set, const GlobState *state, const char *name, bool hide_dots);
// The nodes that every name matching `component` leads to. It may miss some, but never includes a
// wrong one.
GlobState glob_step_pattern(const GlobSet *set, const GlobState *state, const GlobNode *component);
void glob_state_free(GlobState *state);

// Files a new wildcard node in its parent's index.
void glob_index_add(Arena *arena, GlobNode *node);
// glob_index_search() calls this once for each wildcard child that matches `text` or has that same
// text. It may be called for other children too.
typedef void (*GlobOffer)(void *owner, GlobNode *child);
void glob_index_search(const GlobNode *parent, const char *text, GlobOffer take, void *owner);

// Past one byte, escape or set.
const char *glob_skip_item(const char *text);
// Appends the patterns that the braces in `pattern` stand for.
int glob_expand(Arena *arena, const char *pattern, Strings *out, Error *err) MUST_CHECK;
// Checks one component and tells its kind.
int glob_classify(const char *component, GlobKind *kind, Error *err) MUST_CHECK;
// Matches a name against a component that glob_classify() accepts.
bool glob_match_name(const char *component, const char *name);
