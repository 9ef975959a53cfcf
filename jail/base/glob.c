#include "jail/base/glob.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

GlobSet glob_set(Arena *arena) {
    enum { FIRST_CAPACITY = 16 };
    GlobSet set = {.arena = arena,
                   .root = arena_alloc(arena, sizeof(GlobNode)),
                   .table = arena_alloc(arena, FIRST_CAPACITY * sizeof(GlobNode *)),
                   .capacity = FIRST_CAPACITY};
    set.root->text = "";
    return set;
}

static GlobNode **bucket(const GlobSet *set, const GlobNode *parent, const char *text) {
    uint64_t hash = (uintptr_t)parent;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3; // FNV's prime
    return &set->table[(hash ^ hash >> 29) & (set->capacity - 1)];
}

static GlobNode *find(const GlobSet *set, const GlobNode *parent, GlobKind kind, const char *text) {
    GlobNode *node = *bucket(set, parent, text);
    while (node && (node->parent != parent || node->kind != kind || strcmp(node->text, text) != 0))
        node = node->chain;
    return node;
}

static void insert(GlobSet *set, GlobNode *node) {
    GlobNode **place = bucket(set, node->parent, node->text);
    node->chain = *place;
    *place = node;
}

static void grow_table(GlobSet *set) {
    GlobSet old = *set;
    set->capacity *= 4;
    set->table = arena_alloc(set->arena, set->capacity * sizeof(GlobNode *));
    for (size_t i = 0; i < old.capacity; i++) {
        for (GlobNode *node = old.table[i], *next; node; node = next) {
            next = node->chain;
            insert(set, node);
        }
    }
}

GlobNode *glob_child(GlobSet *set, GlobNode *parent, GlobKind kind, const char *text) {
    if (kind == GLOB_DEEP && parent->kind == GLOB_DEEP)
        return parent;
    GlobNode *node = find(set, parent, kind, text);
    if (node)
        return node;
    if (++set->count > set->capacity)
        grow_table(set);
    node = arena_alloc(set->arena, sizeof *node);
    *node = (GlobNode){.kind = kind, .text = arena_strdup(set->arena, text), .parent = parent};
    insert(set, node);
    GlobNodes *siblings = kind == GLOB_WILD ? &parent->wild : &parent->literals;
    if (kind == GLOB_DEEP)
        parent->deep = node;
    else
        ARENA_PUSH(set->arena, siblings->items, siblings->count, node);
    if (kind == GLOB_WILD)
        glob_index_add(set->arena, node);
    return node;
}

GlobNode *glob_add_path(GlobSet *set, const char *path) {
    AUTO_FREE char *copy = xstrdup(path);
    GlobNode *node = set->root;
    for (char *rest = copy, *name; (name = strtok_r(rest, "/", &rest));)
        node = glob_child(set, node, GLOB_LITERAL, name);
    return node;
}

static void unescape(char *text) {
    const char *from = text;
    do {
        from += *from == '\\';
    } while ((*text++ = *from++));
}

int glob_add(GlobSet *set, GlobNode *from, const char *pattern, GlobNode **end, Error *err) {
    AUTO_FREE char *copy = xstrdup(pattern);
    for (char *rest = copy, *name; (name = strtok_r(rest, "/", &rest));) {
        GlobKind kind = GLOB_LITERAL;
        if (glob_classify(name, &kind, err) < 0)
            return -1;
        if (kind == GLOB_LITERAL)
            unescape(name);
        if (strcmp(name, "..") == 0)
            return fail(err, EINVAL, "\"..\" cannot be part of a glob");
        if (set->count >= GLOB_MAX_NODES)
            return fail(err, EINVAL, "the globs have more than %d components", GLOB_MAX_NODES);
        if (strcmp(name, ".") != 0)
            from = glob_child(set, from, kind, name);
    }
    *end = from;
    return 0;
}

// Adds a node to the state, along with its "**" child, since "**" also matches zero names.
static void reach(GlobState *state, GlobNode *node) {
    for (; node && !node->listed; node = node->deep) {
        if (state->count == state->capacity) {
            state->capacity = state->capacity * 2 + 4;
            state->items = xrealloc(state->items, state->capacity * sizeof(GlobNode *));
        }
        node->listed = true;
        state->items[state->count++] = node;
    }
}

static GlobState finished(GlobState state) {
    for (size_t i = 0; i < state.count; i++)
        state.items[i]->listed = false;
    return state;
}

GlobState glob_start(const GlobSet *set) {
    GlobState state = {0};
    reach(&state, set->root);
    return finished(state);
}

typedef struct {
    GlobState *next;
    const char *text;
    bool hidden;
} Step;

static void reach_if_matching(void *owner, GlobNode *child) {
    const Step *step = owner;
    if ((!step->hidden || child->text[0] == '.') && glob_match_name(child->text, step->text))
        reach(step->next, child);
}

GlobState glob_step(const GlobSet *set, const GlobState *state, const char *name, bool hide_dots) {
    GlobState next = {0};
    bool hidden = hide_dots && name[0] == '.';
    for (size_t i = 0; i < state->count; i++) {
        GlobNode *node = state->items[i];
        if (node->kind == GLOB_DEEP && !hidden)
            reach(&next, node);
        if (node->literals.count)
            reach(&next, find(set, node, GLOB_LITERAL, name));
        glob_index_search(node, name, reach_if_matching, &(Step){&next, name, hidden});
    }
    return finished(next);
}

// Whether the pattern `wide` matches every name that `narrow` does; false if in doubt. It matches
// `wide` against the text of `narrow`. That is sound if `wide` has only stars and plain characters,
// because only a star can then match a wildcard character.
static bool covers(const char *wide, const char *narrow) {
    if (!wide[strspn(wide, "*")] || strcmp(wide, narrow) == 0)
        return true;
    return glob_match_name(wide, narrow) && !strpbrk(wide, "?[\\") && !strpbrk(narrow, "[\\");
}

static void reach_if_covering(void *owner, GlobNode *child) {
    const Step *step = owner;
    if (covers(child->text, step->text))
        reach(step->next, child);
}

GlobState glob_step_pattern(const GlobSet *set, const GlobState *state, const GlobNode *component) {
    if (component->kind == GLOB_LITERAL)
        return glob_step(set, state, component->text, false);
    GlobState next = {0};
    for (size_t i = 0; i < state->count; i++) {
        GlobNode *node = state->items[i];
        if (node->kind == GLOB_DEEP)
            reach(&next, node);
        if (component->kind == GLOB_WILD)
            glob_index_search(node, component->text, reach_if_covering,
                              &(Step){&next, .text = component->text});
    }
    return finished(next);
}

void glob_state_free(GlobState *state) {
    free(state->items);
    *state = (GlobState){0};
}
