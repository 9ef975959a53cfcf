// text_nearest(): picks the "did you mean" suggestion for a misspelled word, by edit distance.
#include "jail/config/text/text.h"

#include <string.h>

enum { LONGEST_WORD = 64, SHORTEST_PREFIX = 3 };

// Neither case nor the choice between - and _ counts as a difference.
static bool same(char left, char right) {
    bool letter = (left | 0x20) >= 'a' && (left | 0x20) <= 'z';
    return left == right || (letter && (left ^ 0x20) == right) || (left == '-' && right == '_') ||
           (left == '_' && right == '-');
}

static size_t least(size_t left, size_t right) {
    return left < right ? left : right;
}

// The fewest insertions, deletions, replacements and swaps of neighbours between two words.
static size_t distance(const char *left, size_t left_length, const char *right,
                       size_t right_length) {
    size_t rows[3][LONGEST_WORD + 1] = {0};
    for (size_t i = 0; i <= left_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= right_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !same(left[i - 1], right[j - 1]));
            if (i > 1 && j > 1 && same(left[i - 1], right[j - 2]) &&
                same(left[i - 2], right[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[left_length % 3][right_length];
}

// Lower is nearer; SIZE_MAX is no match. If one word is only a prefix of the other, it ranks after
// every typo.
static size_t score(const char *word, const char *candidate) {
    size_t length = strlen(word), candidate_length = strlen(candidate);
    if (length > LONGEST_WORD || candidate_length > LONGEST_WORD)
        return SIZE_MAX;
    size_t edits = distance(word, length, candidate, candidate_length);
    size_t shorter = least(length, candidate_length), longer = length + candidate_length - shorter;
    if (edits * 3 <= longer)
        return edits;
    if (shorter >= SHORTEST_PREFIX && distance(word, shorter, candidate, shorter) == 0)
        return LONGEST_WORD + edits;
    return SIZE_MAX;
}

const char *text_nearest(const char *word, const char *const *candidates, size_t count) {
    const char *best = NULL;
    size_t best_score = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t candidate_score = score(word, candidates[i]);
        if (candidate_score < best_score) {
            best = candidates[i];
            best_score = candidate_score;
        }
    }
    return best;
}
