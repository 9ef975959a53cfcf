// Finds, among the wildcard children of a node, the few that a name can match. Each is filed under
// one run of its plain characters, which every name that it matches has to contain.
#include "jail/base/glob.h"

#include <string.h>

enum { LONGEST_KEY = 64 };

// A trie of the keys.
struct GlobIndex {
    char byte;
    GlobIndex *child, *sibling;
    GlobNodes filed;
};

static GlobIndex *below(const GlobIndex *index, char byte) {
    GlobIndex *child = index->child;
    while (child && child->byte != byte)
        child = child->sibling;
    return child;
}

static size_t count_filed(const GlobIndex *index, const char *key, size_t length) {
    for (size_t i = 0; index && i < length; i++)
        index = below(index, key[i]);
    return index ? index->filed.count : 0;
}

// Chooses the run of plain characters that the fewest other patterns are filed under, and among
// those the longest. Returns its length, or 0 if there is none.
static size_t choose_key(const GlobIndex *index, const char *text, const char **key) {
    size_t best = 0, fewest = 0;
    while (*text) {
        size_t run = strcspn(text, "*?[\\"), length = run < LONGEST_KEY ? run : LONGEST_KEY;
        size_t others = count_filed(index, text, length);
        if (length && (!best || others < fewest || (others == fewest && length > best))) {
            *key = text;
            best = length;
            fewest = others;
        }
        text = length ? text + length : glob_skip_item(text);
    }
    return best;
}

void glob_index_add(Arena *arena, GlobNode *node) {
    if (!node->parent->index)
        node->parent->index = arena_alloc(arena, sizeof(GlobIndex));
    GlobIndex *index = node->parent->index;
    const char *key = node->text;
    size_t length = choose_key(index, node->text, &key);
    for (size_t i = 0; i < length; i++) {
        GlobIndex *child = below(index, key[i]);
        if (!child) {
            child = arena_alloc(arena, sizeof *child);
            *child = (GlobIndex){.byte = key[i], .sibling = index->child};
            index->child = child;
        }
        index = child;
    }
    ARENA_PUSH(arena, index->filed.items, index->filed.count, node);
}

static void offer(const GlobIndex *index, GlobOffer take, void *owner) {
    for (size_t i = 0; i < index->filed.count; i++)
        take(owner, index->filed.items[i]);
}

void glob_index_search(const GlobNode *parent, const char *text, GlobOffer take, void *owner) {
    if (!parent->index)
        return;
    offer(parent->index, take, owner);
    for (const char *start = text; parent->index->child && *start; start++) {
        const GlobIndex *index = parent->index;
        for (size_t length = 1; (index = below(index, start[length - 1])); length++)
            // Offer each key only at its first occurrence in the text.
            if (index->filed.count &&
                memmem(text, (size_t)(start - text) + length, start, length) == start)
                offer(index, take, owner);
    }
}
