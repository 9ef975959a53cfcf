// Validates a config's permission rules and compiles their globs. A rule that earlier ones make
// unreachable is an error.
#include "jail/config/validate.h"

#include "jail/base/path.h"

#include <errno.h>

static Permission rule_of(const Stockade__Permission *message) {
    bool both = !message->n_operation;
    Permission rule = {message->effect == STOCKADE__PERMISSION__EFFECT__DENY, {both, both}};
    for (size_t i = 0; i < message->n_operation; i++)
        rule.covers[message->operation[i] == STOCKADE__PERMISSION__OPERATION__READ ? OP_READ
                                                                                   : OP_WRITE] =
            true;
    return rule;
}

typedef struct {
    RulePattern *items;
    size_t count;
} Patterns;

// The globs of a rule's `path` or `git_path`, while they are being parsed.
typedef struct {
    Permissions *rules;
    // The base of a relative glob; NULL for git_path, where "/" is the git folder.
    const char *start;
    char **globs;
    size_t glob_count;
    Patterns patterns;
} GlobField;

static int parse_glob(GlobField *field, Arena *scratch, RulePattern pattern, Error *err) {
    GlobSet *set = &field->rules->set;
    Strings choices = {0};
    if (glob_expand(scratch, pattern.text, &choices, err) < 0)
        return -1;
    for (size_t i = 0; i < choices.count; i++) {
        const char *text = choices.items[i];
        if (text[0] == '~' && (!text[1] || text[1] == '/'))
            return fail(err, EINVAL, "a rule takes paths in the jail, where ~ does not expand");
        if (!field->start && (text[0] == '/' || path_below(".git", text)))
            return fail(err, EINVAL, "a git_path starts inside the git folder, as \"hooks\" does");
        GlobNode *from =
            text[0] == '/' || !field->start ? set->root : glob_add_path(set, field->start);
        if (glob_add(set, from, text, &pattern.end, err) < 0)
            return -1;
        if (pattern.end->kind == GLOB_DEEP) // a rule covers what is in a folder anyway
            pattern.end = pattern.end->parent;
        ARENA_PUSH(scratch, field->patterns.items, field->patterns.count, pattern);
    }
    return 0;
}

static int parse_field(const Config *config, GlobField *field, Arena *scratch, uint32_t rule,
                       Error *err) {
    for (size_t i = 0; i < field->glob_count; i++) {
        RulePattern pattern = {.rule = rule, .text = field->globs[i]};
        if (parse_glob(field, scratch, pattern, err) < 0) {
            error_prefix(err, "bad glob");
            return config_blame(config, &field->globs[i], err);
        }
    }
    return 0;
}

static bool is_reachable(const GlobField *field, const Permission *rule) {
    for (size_t i = 0; i < field->patterns.count; i++)
        for (Operation op = 0; op < OP_COUNT; op++)
            if (rule->covers[op] &&
                !permissions_shadow(field->rules, field->patterns.items[i].end, op))
                return true;
    return false;
}

static void add_patterns(const GlobField *field) {
    for (size_t i = 0; i < field->patterns.count; i++)
        permissions_add(field->rules, field->patterns.items[i]);
}

static int add_rule(const Config *config, uint32_t index, Error *err) {
    const Stockade__Permission *message = config->message->permission[index];
    const Permission *rule = &config->permissions->items[index];
    if (!message->has_effect)
        return config_fail(config, message, err, "a permission needs an effect: ALLOW or DENY");
    if (!message->n_path && !message->n_git_path)
        return config_fail(config, message, err, "a permission needs a path or a git_path");
    if (message->n_git_path && rule->covers[OP_READ])
        return config_fail(config, message, err,
                           "git_path needs \"operation: WRITE\" and no READ, because read-only "
                           "mounts are not searched for repositories");
    AUTO_ARENA Arena scratch = {0};
    GlobField paths = {.rules = config->permissions,
                       .start = config->mounts[ROLE_WORKSPACE].dst,
                       .globs = message->path,
                       .glob_count = message->n_path};
    GlobField git_paths = {.rules = config->git_permissions,
                           .globs = message->git_path,
                           .glob_count = message->n_git_path};
    if (parse_field(config, &paths, &scratch, index, err) < 0 ||
        parse_field(config, &git_paths, &scratch, index, err) < 0)
        return -1;
    if (!is_reachable(&paths, rule) && !is_reachable(&git_paths, rule))
        return config_fail(config, message, err,
                           "this permission is unreachable: earlier ones match all that it does, "
                           "and the first match wins; move it up or remove it");
    add_patterns(&paths);
    add_patterns(&git_paths);
    return 0;
}

int validate_permissions(Config *config, Error *err) {
    Arena *arena = config->document.arena;
    size_t count = config->message->n_permission;
    if (!count)
        return 0;
    Permission *items = arena_alloc(arena, count * sizeof *items);
    config->permissions = permissions_new(arena, items);
    config->git_permissions = permissions_new(arena, items);
    for (uint32_t i = 0; i < count; i++) {
        items[i] = rule_of(config->message->permission[i]);
        if (add_rule(config, i, err) < 0)
            return -1;
    }
    return 0;
}
