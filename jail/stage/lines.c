// A text may have millions of short lines, so a line costs at most a number and a few bits:
//  1. The lines that both texts start and end with are set aside.
//  2. Each other line gets a number that equal lines share. One that only one text has is changed.
//  3. Myers' greedy algorithm matches the numbers that are left.
#include "jail/stage/lines.h"

#include <string.h>

// A search keeps MAX_EDITS² / 2 positions. It then goes on from the furthest point that it reached,
// and after MAX_STEPS in all, the rest counts as replaced.
enum { MAX_EDITS = 1024, MAX_STEPS = 200000000 };

static uint8_t *bits_new(Arena *arena, size_t count) {
    return arena_alloc(arena, count / 8 + 1);
}

static bool bit_is_set(const uint8_t *bits, size_t index) {
    return bits[index / 8] >> index % 8 & 1;
}

static void bit_set(uint8_t *bits, size_t index) {
    bits[index / 8] |= (uint8_t)(1U << index % 8);
}

size_t lines_count_newlines(const char *text, size_t length) {
    size_t count = 0;
    for (size_t at = 0; at < length; at++)
        count += text[at] == '\n';
    return count;
}

static size_t count_lines(const char *text, size_t length) {
    return lines_count_newlines(text, length) + (length && text[length - 1] != '\n');
}

Lines lines_split(Arena *arena, const char *text, size_t length) {
    size_t count = count_lines(text, length);
    return (Lines){.text = text, .length = length, .count = count, .marks = bits_new(arena, count)};
}

size_t lines_length_at(const Lines *lines, size_t offset) {
    const char *start = lines->text + offset, *end = memchr(start, '\n', lines->length - offset);
    return end ? (size_t)(end - start) + 1 : lines->length - offset;
}

bool lines_is_changed(const Lines *lines, size_t index) {
    return index < lines->count && bit_is_set(lines->marks, index);
}

static void mark_changed(Lines *lines, size_t index) {
    bit_set(lines->marks, index);
    lines->changed++;
}

// The bytes of the whole lines that both texts start with.
static size_t common_head(const Lines *a, const Lines *b) {
    size_t head = 0;
    for (size_t at = 0; at < a->length && at < b->length && a->text[at] == b->text[at]; at++)
        if (a->text[at] == '\n')
            head = at + 1;
    return head;
}

// The bytes of the whole lines that both texts end with, after their common head.
static size_t common_tail(const Lines *a, const Lines *b, size_t head) {
    size_t tail = 0;
    for (size_t x = a->length, y = b->length;
         x > head && y > head && a->text[x - 1] == b->text[y - 1]; x--, y--)
        if (a->text[x - 1] == '\n')
            tail = a->length - x;
    return tail;
}

// A hash table of the distinct lines of one text. A line's id is 1 + the offset where it first
// occurs; 0 is an empty slot.
typedef struct {
    const Lines *lines;
    uint32_t *slots;
    size_t size, used; // the size is a power of two
} LineTable;

static void table_free(LineTable *table) {
    free(table->slots);
}

static bool has_line_at(const Lines *lines, size_t offset, const char *line, size_t length) {
    size_t left = lines->length - offset;
    return (line[length - 1] == '\n' ? length <= left : length == left) &&
           memcmp(lines->text + offset, line, length) == 0;
}

// The slot that holds the line's id, or the empty one where it belongs.
static uint32_t *table_find(const LineTable *table, const char *line, size_t length) {
    uint64_t hash = 0xcbf29ce484222325; // FNV-1a
    for (size_t at = 0; at < length; at++)
        hash = (hash ^ (unsigned char)line[at]) * 0x100000001b3;
    for (hash ^= hash >> 32;; hash++) {
        uint32_t *slot = &table->slots[hash & (table->size - 1)];
        if (!*slot || has_line_at(table->lines, *slot - 1, line, length))
            return slot;
    }
}

static void table_grow(LineTable *table) {
    AUTO_FREE uint32_t *old = table->slots;
    size_t old_size = table->size;
    table->size = old_size ? 2 * old_size : 16;
    table->slots = xcalloc(table->size, sizeof *table->slots);
    for (size_t i = 0; i < old_size; i++)
        if (old[i])
            *table_find(table, table->lines->text + old[i] - 1,
                        lines_length_at(table->lines, old[i] - 1)) = old[i];
}

// Returns the line's id.
static uint32_t table_add(LineTable *table, size_t offset, size_t length) {
    if (2 * table->used >= table->size)
        table_grow(table);
    uint32_t *slot = table_find(table, table->lines->text + offset, length);
    if (!*slot) {
        *slot = (uint32_t)offset + 1;
        table->used++;
    }
    return *slot;
}

// The lines of one text that lie between the common head and tail.
typedef struct {
    Lines *lines;
    size_t offset, first, count; // where they start in bytes and in lines, and how many they are
    uint32_t *ids;               // of those that the other text has too
    size_t shared;               // how many ids
    uint8_t *matched;            // a bit for each id
} Middle;

static Middle middle_of(Lines *lines, size_t head, size_t tail) {
    return (Middle){.lines = lines,
                    .offset = head,
                    .first = count_lines(lines->text, head),
                    .count = count_lines(lines->text + head, lines->length - head - tail)};
}

// Marks the lines that only one text has, which makes most large differences small, and gives the
// others their ids.
static void number_shared_lines(Arena *arena, Middle *a, Middle *b) {
    CLEANUP(table_free) LineTable table = {.lines = a->lines};
    uint8_t *is_in_b = bits_new(arena, a->lines->length + 1); // by id
    table_grow(&table);
    for (size_t i = 0, at = a->offset; i < a->count; i++) {
        size_t length = lines_length_at(a->lines, at);
        a->ids[i] = table_add(&table, at, length);
        at += length;
    }
    for (size_t i = 0, at = b->offset; i < b->count; i++) {
        size_t length = lines_length_at(b->lines, at);
        uint32_t id = *table_find(&table, b->lines->text + at, length);
        bit_set(is_in_b, id);
        if (id)
            b->ids[b->shared++] = id;
        else
            mark_changed(b->lines, b->first + i);
        at += length;
    }
    for (size_t i = 0; i < a->count; i++) {
        if (bit_is_set(is_in_b, a->ids[i]))
            a->ids[a->shared++] = a->ids[i];
        else
            mark_changed(a->lines, a->first + i);
    }
}

// The ids of one text that the search has yet to pass.
typedef struct {
    const uint32_t *ids;
    long count;
    uint8_t *matched;
    size_t passed; // the bit in `matched` of ids[0]
} Side;

static void side_advance(Side *side, long count) {
    count = count < side->count ? count : side->count;
    side->ids += count;
    side->count -= count;
    side->passed += (size_t)count;
}

typedef struct {
    Side a, b;
    int32_t *furthest; // a triangle: row d has the x reached with d edits, of which i are deletions
    long steps;
} Search;

static int32_t *cell(const Search *search, long edits, long deletions) {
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

// Matches the equal lines on the way to a cell, and leaves both sides with what lies after it.
static void take_path(Search *search, long edits, long deletions) {
    long end_x = *cell(search, edits, deletions), end_y = y_of(end_x, edits, deletions);
    for (; edits >= 0; edits--) {
        for (long x = run_start(search, edits, deletions); x < *cell(search, edits, deletions);
             x++) {
            bit_set(search->a.matched, search->a.passed + (size_t)x);
            bit_set(search->b.matched, search->b.passed + (size_t)y_of(x, edits, deletions));
        }
        deletions -= edits && comes_by_deletion(search, edits, deletions);
    }
    side_advance(&search->a, end_x);
    side_advance(&search->b, end_y);
}

static void search_once(Search *search) {
    for (long edits = 0;; edits++) {
        long best = 0, best_reach = -1;
        for (long deletions = 0; deletions <= edits; deletions++) {
            long x = run_start(search, edits, deletions), y = y_of(x, edits, deletions);
            for (search->steps++;
                 x < search->a.count && y < search->b.count && search->a.ids[x] == search->b.ids[y];
                 search->steps++)
                x++, y++;
            *cell(search, edits, deletions) = (int32_t)x;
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

static void match_shared_lines(Arena *arena, Middle *a, Middle *b) {
    size_t edits = a->shared + b->shared < MAX_EDITS ? a->shared + b->shared : MAX_EDITS;
    AUTO_FREE int32_t *furthest = xrealloc(NULL, (edits + 1) * (edits + 2) / 2 * sizeof *furthest);
    a->matched = bits_new(arena, a->shared);
    b->matched = bits_new(arena, b->shared);
    Search search = {.a = {.ids = a->ids, .count = (long)a->shared, .matched = a->matched},
                     .b = {.ids = b->ids, .count = (long)b->shared, .matched = b->matched},
                     .furthest = furthest};
    while (search.a.count && search.b.count && search.steps <= MAX_STEPS)
        search_once(&search);
}

// Marks the lines that the search did not match. The unmarked lines correspond, in order, to the
// bits of `matched`.
static void mark_unmatched(const Middle *middle) {
    for (size_t line = middle->first, id = 0; line < middle->first + middle->count; line++)
        if (!lines_is_changed(middle->lines, line) &&
            !(middle->matched && bit_is_set(middle->matched, id++)))
            mark_changed(middle->lines, line);
}

void lines_compare(Lines *before, Lines *after) {
    AUTO_ARENA Arena arena = {0};
    size_t head = common_head(before, after), tail = common_tail(before, after, head);
    Middle a = middle_of(before, head, tail), b = middle_of(after, head, tail);
    if (a.count && b.count) {
        AUTO_FREE uint32_t *ids = xrealloc(NULL, (a.count + b.count) * sizeof *ids);
        a.ids = ids;
        b.ids = ids + a.count;
        number_shared_lines(&arena, &a, &b);
        match_shared_lines(&arena, &a, &b);
    }
    mark_unmatched(&a);
    mark_unmatched(&b);
}
