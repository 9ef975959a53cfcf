#include "jail/stage/denial.h"

#include "jail/base/path.h"

#include <string.h>

// Whether the change is a symlink, or a file named .git, which git follows like a symlink.
static bool leads_elsewhere(const Change *change) {
    return S_ISLNK(change->staged.mode) ||
           (S_ISREG(change->staged.mode) && strcmp(path_name(change->path), ".git") == 0);
}

// Whether a rule denies writing to some path below this one. A symlink here would bypass that rule:
// with .git/hooks denied, a symlink named .git could point to a folder with the jail's own hooks.
static bool leads_to_denied(const Ruling *ruling) {
    for (size_t i = 0; i < ruling->state.count; i++) {
        const GlobNode *node = ruling->state.items[i];
        if (node->kind != GLOB_DEEP && ruling_yields_to(ruling, node, OP_WRITE))
            return true;
    }
    return false;
}

void changes_mark_denied(const Changes *changes, const Permissions *rules, const char *dst) {
    for (size_t i = 0; rules && i < changes->count; i++) {
        AUTO_ARENA Arena arena = {0};
        Change *change = changes->items[i];
        AUTO_RULING Ruling ruling = ruling_at(rules, path_join(&arena, dst, change->path));
        change->hidden = !ruling_allows(&ruling, OP_READ);
        change->denied = !ruling_allows(&ruling, OP_WRITE) ||
                         (leads_elsewhere(change) && leads_to_denied(&ruling));
    }
}
