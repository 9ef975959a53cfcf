// Myers' greedy algorithm, on the lines that both texts have.
#include "jail/stage/lines.h"

#include <stdint.h>
#include <string.h>

// A search keeps MAX_EDITS² / 2 positions. It then goes on from the furthest point that it reached,
// and after MAX_STEPS in all, the rest counts as replaced.
enum { MAX_EDITS = 1024, MAX_STEPS = 200000000 };

typedef struct {
    Line *line;
    uint64_t hash;
} Item;

typedef struct {
    Item *items;
    long count;
} Side;

Lines lines_split(Arena *arena, const char *text, size_t length) {
    Lines lines = {0};
    for (size_t at = 0; at < length;) {
        const char *newline = memchr(text + at, '\n', length - at);
        size_t size = newline ? (size_t)(newline - text) + 1 - at : length - at;
        ARENA_PUSH(arena, lines.items, lines.count, (Line){.start = text + at, .length = size});
        at += size;
    }
    return lines;
}

static Side hash_lines(Arena *arena, Lines *lines) {
    Side side = {arena_alloc(arena, lines->count * sizeof(Item)), (long)lines->count};
    for (size_t i = 0; i < lines->count; i++) {
        Line *line = &lines->items[i];
        uint64_t hash = 0xcbf29ce484222325;
        for (size_t at = 0; at < line->length; at++)
            hash = (hash ^ (unsigned char)line->start[at]) * 0x100000001b3;
        line->changed = true;
        side.items[i] = (Item){line, hash};
    }
    return side;
}

// Drops the lines that `other` surely lacks, which makes most large differences small.
static Side keep_shared(Arena *arena, const Side *side, const Side *other) {
    size_t slots = (size_t)other->count * 16 + 1;
    bool *present = arena_alloc(arena, slots);
    for (long i = 0; i < other->count; i++)
        present[other->items[i].hash % slots] = true;
    Side kept = {arena_alloc(arena, (size_t)side->count * sizeof(Item)), 0};
    for (long i = 0; i < side->count; i++)
        if (present[side->items[i].hash % slots])
            kept.items[kept.count++] = side->items[i];
    return kept;
}

static bool same(const Item *a, const Item *b) {
    return a->hash == b->hash && a->line->length == b->line->length &&
           memcmp(a->line->start, b->line->start, a->line->length) == 0;
}

typedef struct {
    Side a, b;
    long *furthest; // a triangle: row d has the x reached with d edits, of which i are deletions
    long steps;
} Search;

static long *cell(const Search *search, long edits, long deletions) {
    return &search->furthest[edits * (edits + 1) / 2 + deletions];
}

static long y_of(long x, long edits, long deletions) {
    return x - (2 * deletions - edits);
}

static bool comes_by_deletion(const Search *search, long edits, long deletions) {
    return deletions == edits || (deletions > 0 && *cell(search, edits - 1, deletions - 1) >=
                                                       *cell(search, edits - 1, deletions));
}

// Where the run of equal lines that ends in this cell starts.
static long run_start(const Search *search, long edits, long deletions) {
    if (!edits)
        return 0;
    return comes_by_deletion(search, edits, deletions) ? *cell(search, edits - 1, deletions - 1) + 1
                                                       : *cell(search, edits - 1, deletions);
}

// Unmarks the equal lines on the way to a cell, and leaves both sides with what lies after it.
static void take_path(Search *search, long edits, long deletions) {
    long end_x = *cell(search, edits, deletions), end_y = y_of(end_x, edits, deletions);
    for (; edits >= 0; edits--) {
        for (long x = run_start(search, edits, deletions); x < *cell(search, edits, deletions); x++)
            search->a.items[x].line->changed =
                search->b.items[y_of(x, edits, deletions)].line->changed = false;
        deletions -= edits && comes_by_deletion(search, edits, deletions);
    }
    end_x = end_x < search->a.count ? end_x : search->a.count;
    end_y = end_y < search->b.count ? end_y : search->b.count;
    search->a = (Side){search->a.items + end_x, search->a.count - end_x};
    search->b = (Side){search->b.items + end_y, search->b.count - end_y};
}

static void search_once(Search *search) {
    for (long edits = 0;; edits++) {
        long best = 0, best_reach = -1;
        for (long deletions = 0; deletions <= edits; deletions++) {
            long x = run_start(search, edits, deletions), y = y_of(x, edits, deletions);
            for (search->steps++; x < search->a.count && y < search->b.count &&
                                  same(&search->a.items[x], &search->b.items[y]);
                 search->steps++)
                x++, y++;
            *cell(search, edits, deletions) = x;
            long reach = (x < search->a.count ? x : search->a.count) +
                         (y < search->b.count ? y : search->b.count);
            if (reach > best_reach)
                best = deletions, best_reach = reach;
        }
        if (best_reach == search->a.count + search->b.count || edits == MAX_EDITS ||
            search->steps > MAX_STEPS) {
            take_path(search, edits, best);
            return;
        }
    }
}

void lines_compare(Lines *before, Lines *after) {
    AUTO_ARENA Arena arena = {0};
    Side a = hash_lines(&arena, before), b = hash_lines(&arena, after);
    Search search = {.a = keep_shared(&arena, &a, &b), .b = keep_shared(&arena, &b, &a)};
    AUTO_FREE long *furthest =
        xrealloc(NULL, (size_t)(MAX_EDITS + 1) * (MAX_EDITS + 2) / 2 * sizeof(long));
    search.furthest = furthest;
    while (search.a.count && search.b.count && search.steps <= MAX_STEPS)
        search_once(&search);
}
