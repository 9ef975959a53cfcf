#include "jail/config/validate.h"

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

static int parse_path(const Config *config, Arena *scratch, RulePattern pattern, Patterns *out,
                      Error *err) {
    GlobSet *set = &config->permissions->set;
    Strings choices = {0};
    if (glob_expand(scratch, pattern.text, &choices, err) < 0)
        return -1;
    for (size_t i = 0; i < choices.count; i++) {
        const char *text = choices.items[i];
        if (text[0] == '~' && (!text[1] || text[1] == '/'))
            return fail(err, EINVAL, "a rule takes paths in the jail, where ~ does not expand");
        GlobNode *from =
            text[0] == '/' ? set->root : glob_add_path(set, config->mounts[ROLE_WORKSPACE].dst);
        if (glob_add(set, from, text, &pattern.end, err) < 0)
            return -1;
        if (pattern.end->kind == GLOB_DEEP) // a rule covers what is in a folder anyway
            pattern.end = pattern.end->parent;
        ARENA_PUSH(scratch, out->items, out->count, pattern);
    }
    return 0;
}

static bool is_reachable(const Permissions *rules, const Permission *rule,
                         const Patterns *patterns) {
    for (size_t i = 0; i < patterns->count; i++)
        for (Operation op = 0; op < OP_COUNT; op++)
            if (rule->covers[op] && !permissions_shadow(rules, patterns->items[i].end, op))
                return true;
    return false;
}

static int add_rule(const Config *config, uint32_t index, Error *err) {
    const Stockade__Permission *message = config->message->permission[index];
    if (!message->has_effect)
        return config_fail(config, message, err, "a permission needs an effect: ALLOW or DENY");
    if (!message->n_path)
        return config_fail(config, message, err, "a permission needs a path");
    AUTO_ARENA Arena scratch = {0};
    Patterns patterns = {0};
    for (size_t i = 0; i < message->n_path; i++) {
        RulePattern pattern = {.rule = index, .text = message->path[i]};
        if (parse_path(config, &scratch, pattern, &patterns, err) < 0) {
            error_prefix(err, "bad glob");
            return config_blame(config, &message->path[i], err);
        }
    }
    if (!is_reachable(config->permissions, &config->permissions->items[index], &patterns))
        return config_fail(config, message, err,
                           "this permission is unreachable: earlier ones match all that it does, "
                           "and the first match wins; move it up or remove it");
    for (size_t i = 0; i < patterns.count; i++)
        permissions_add(config->permissions, patterns.items[i]);
    return 0;
}

int validate_permissions(Config *config, Error *err) {
    Arena *arena = config->document.arena;
    size_t count = config->message->n_permission;
    if (!count)
        return 0;
    Permission *items = arena_alloc(arena, count * sizeof *items);
    config->permissions = permissions_new(arena, items);
    for (uint32_t i = 0; i < count; i++) {
        items[i] = rule_of(config->message->permission[i]);
        if (add_rule(config, i, err) < 0)
            return -1;
    }
    return 0;
}
