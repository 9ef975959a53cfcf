// Finds the other paths that lead to a protected file: symlinks, second mounts of the same source,
// and hard links.
#include "jail/permissions/guard_survey.h"

#include "jail/base/path.h"

#include <string.h>

static void spread(Survey *survey, const RulePattern *pattern, const GlobNode *after,
                   const char *folder) {
    Spread item = {*pattern, after, arena_strdup(survey->arena, folder)};
    // The copy protects a specific path, so it must be searched in full.
    item.pattern.seeks_git = false;
    ARENA_PUSH(survey->arena, survey->spreads, survey->spread_count, item);
}

// Whether the pattern is a DENY that comes before the rule which decides for `folder`.
static bool denies_within(const Survey *survey, const RulePattern *pattern, const Ruling *folder) {
    const Permission *rule = &survey->rules->items[pattern->rule];
    for (Operation op = 0; op < OP_COUNT; op++)
        if (rule->denies && rule->covers[op] && pattern->rule < folder->first[op])
            return true;
    return false;
}

static void follow(Survey *survey, const Place *link, const Ruling *folder, const GlobNode *node) {
    AUTO_ARENA Arena arena = {0};
    Strings way = {0};
    const char *target = NULL;
    const RuleNode *data = node->data;
    for (size_t i = 0; data && i < data->denial_count; i++) {
        const RulePattern *pattern = &survey->rules->patterns[data->denials[i]];
        if (!denies_within(survey, pattern, folder))
            continue;
        if (!way.count)
            target = view_resolve(&arena, survey->view, link->path, &way);
        if (target)
            spread(survey, pattern, node, target);
    }
    for (size_t i = 0; i < way.count; i++)
        strings_add(survey->arena, &survey->pinned, way.items[i]);
}

static void check_target(Survey *survey, const Place *link) {
    AUTO_ARENA Arena arena = {0};
    Strings way = {0};
    const char *target = view_resolve(&arena, survey->view, link->path, &way);
    if (target)
        strings_add(&arena, &way, target);
    for (size_t i = 1; i < way.count; i++) {
        Place place = view_place(&arena, survey->view, way.items[i]);
        if (view_is_writable(&place) && permissions_allow(survey->rules, place.path, OP_WRITE)) {
            survey_flaw(survey, FLAW_SYMLINK, link->path);
            return;
        }
    }
}

void survey_symlink(Survey *survey, const Place *link, const Ruling *folder, const Ruling *ruling) {
    if (!ruling_allows(folder, OP_WRITE) && !ruling_allows(ruling, OP_WRITE) &&
        ruling_allows(ruling, OP_READ) && view_is_users(link))
        check_target(survey, link);
    // Only a DENY that comes before the ALLOW which matches this link is extended to its target.
    Ruling before = *folder;
    for (Operation op = 0; op < OP_COUNT; op++)
        if (ruling_allows(ruling, op))
            before.first[op] = ruling->first[op];
    for (size_t i = 0; i < ruling->state.count; i++)
        if (ruling->state.items[i]->kind != GLOB_DEEP)
            follow(survey, link, &before, ruling->state.items[i]);
}

static void spread_rule(Survey *survey, uint32_t rule, const char *path) {
    const RulePattern *pattern = permissions_first_pattern(survey->rules, rule);
    spread(survey, pattern, pattern->end, path);
}

// Extends `rule`, which decides `operation` for `place`, to the path at which the mount `other`
// shows the same host files.
static void spread_to_mount(Survey *survey, const Place *place, const PlanMount *other,
                            Operation operation, uint32_t rule) {
    AUTO_ARENA Arena arena = {0};
    const char *rest = path_below(other->src, place->host);
    if (rest) {
        Place twin = view_place(&arena, survey->view, path_join(&arena, other->dst, rest));
        if (twin.mount == other)
            spread_rule(survey, rule, twin.path);
    } else if ((rest = path_below(place->host, other->src))) {
        const char *inner = path_join(&arena, place->path, rest);
        AUTO_RULING Ruling ruling = ruling_at(survey->rules, inner);
        if (ruling.first[operation] == rule)
            spread_rule(survey, rule, other->dst);
    }
}

void survey_second_mounts(Survey *survey, const Place *place, const Ruling *folder,
                          const Ruling *ruling) {
    for (Operation op = 0; place->host && op < OP_COUNT; op++) {
        bool starts_here = place->is_mount || ruling->first[op] != folder->first[op];
        if (!starts_here || ruling_allows(ruling, op))
            continue;
        AUTO_ARENA Arena arena = {0};
        MountList others = {0};
        source_index_holding(&arena, survey->sources, place->host, &others);
        source_index_inside(&arena, survey->sources, place->host, &others);
        for (size_t i = 0; i < others.count; i++) {
            const PlanMount *other = others.items[i];
            if (other != place->mount && (other->from_user || place->mount->from_user))
                spread_to_mount(survey, place, other, op, ruling->first[op]);
        }
    }
}

void survey_hard_links(Survey *survey, const Place *file) {
    struct stat status;
    if (view_status(file, &status) && status.st_nlink > 1)
        survey_flaw(survey, FLAW_HARD_LINK, file->path);
}

bool survey_is_writable(const Survey *survey, const Place *place) {
    if (view_is_writable(place) || !place->host)
        return view_is_writable(place);
    AUTO_ARENA Arena arena = {0};
    MountList others = {0};
    source_index_holding(&arena, survey->sources, place->host, &others);
    for (size_t i = 0; i < others.count; i++)
        if (others.items[i]->writable)
            return true;
    return false;
}
