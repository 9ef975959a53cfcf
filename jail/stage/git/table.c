#include "jail/stage/git/table.h"

#include "jail/base/path.h"

#include <string.h>

void table_add(Arena *arena, Table *table, const char *name, const char *value) {
    ARENA_PUSH(arena, table->rows, table->count, (Row){name, value});
}

static int compare_rows(const void *left, const void *right) {
    return path_compare(((const Row *)left)->name, ((const Row *)right)->name);
}

void table_sort(Table *table) {
    if (!table->count)
        return;
    qsort(table->rows, table->count, sizeof *table->rows, compare_rows);
    size_t kept = 1;
    for (size_t i = 1; i < table->count; i++)
        if (compare_rows(&table->rows[kept - 1], &table->rows[i]) != 0)
            table->rows[kept++] = table->rows[i];
    table->count = kept;
}

static int compare_with_folder(const void *folder, const void *row) {
    const char *rest = path_below(((const Row *)folder)->name, ((const Row *)row)->name);
    if (rest)
        return rest[0] ? 0 : 1;
    return compare_rows(folder, row);
}

static const Row *search(const Table *table, const char *name,
                         int (*compare)(const void *, const void *)) {
    return table->count
               ? bsearch(&(Row){name, NULL}, table->rows, table->count, sizeof(Row), compare)
               : NULL;
}

const char *table_get(const Table *table, const char *name) {
    const Row *row = search(table, name, compare_rows);
    return row ? row->value : NULL;
}

bool table_blocks(const Table *table, const char *name) {
    AUTO_FREE char *above = xstrdup(name);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (table_get(table, above))
            return true;
    }
    return search(table, name, compare_with_folder);
}

void table_add_names(Arena *arena, Table *table, const Table *from) {
    for (size_t i = 0; i < from->count; i++)
        table_add(arena, table, from->rows[i].name, NULL);
}

bool same_text(const char *left, const char *right) {
    return left && right ? strcmp(left, right) == 0 : left == right;
}
