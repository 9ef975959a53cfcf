// Walks the jail's files as far as the rules make a difference, and puts a guard wherever the
// ruling changes.
#include "jail/permissions/guard_survey.h"

#include "jail/base/path.h"

#include <string.h>

typedef struct {
    Place place;
    Ruling ruling;
    Level level; // once its guard stands
} Visit;

static Level level_of(const Visit *visit) {
    if (!ruling_allows(&visit->ruling, OP_READ))
        return LEVEL_HIDDEN;
    if (ruling_allows(&visit->ruling, OP_WRITE))
        return LEVEL_OPEN;
    // A read-only mount does not stop writing to these.
    bool is_channel = visit->place.type == DT_FIFO || visit->place.type == DT_SOCK;
    return is_channel ? LEVEL_HIDDEN : LEVEL_READ_ONLY;
}

static void add_guard(Survey *survey, GuardKind kind, const Place *place, bool in_hidden) {
    Guard guard = {.kind = kind,
                   .path = arena_strdup(survey->arena, place->path),
                   .link = kind == GUARD_LINK ? view_link(survey->arena, place) : NULL,
                   .is_folder = place->type == DT_DIR,
                   .in_hidden = in_hidden,
                   .may_be_absent = view_is_layered(place)};
    if (kind != GUARD_LINK || guard.link)
        ARENA_PUSH(survey->arena, survey->guards.items, survey->guards.count, guard);
}

static void guard(Survey *survey, const Visit *visit, Level above) {
    static const GuardKind kinds[] = {[LEVEL_OPEN] = GUARD_RESTORE,
                                      [LEVEL_READ_ONLY] = GUARD_READ_ONLY,
                                      [LEVEL_HIDDEN] = GUARD_HIDE};
    const Place *place = &visit->place;
    // What is allowed in a sealed root needs a writable mount of its own.
    bool sealed_in = survey->guards.seals_root && !place->is_mount && !strchr(place->path + 1, '/');
    if (visit->level == above && !sealed_in)
        return;
    if (visit->level > above)
        strings_add(survey->arena, &survey->pinned, path_parent(survey->arena, place->path));
    if (visit->level == LEVEL_HIDDEN || above == LEVEL_HIDDEN || view_is_writable(place) ||
        place->below_count)
        add_guard(survey, kinds[visit->level], place, above == LEVEL_HIDDEN);
}

// Whether a pattern through `node` can change the level of something in the folder.
static bool matters(const Visit *folder, const GlobNode *node) {
    const Place *place = &folder->place;
    if (ruling_yields_to(&folder->ruling, node, OP_READ))
        return true;
    if (!ruling_yields_to(&folder->ruling, node, OP_WRITE))
        return false;
    // What a read-only mount shows may be writable through another one.
    const RuleNode *data = node->data;
    return view_is_writable(place) || (view_is_users(place) && data->needs_full_search);
}

static bool is_searched(const Visit *folder) {
    for (size_t i = 0; i < folder->ruling.state.count; i++)
        if (matters(folder, folder->ruling.state.items[i]))
            return true;
    return false;
}

// Whether a folder that cannot be searched has to be hidden. The search for repositories passes
// over another user's, such as lost+found: no jail has closed it, and none can open it.
static bool must_be_searched(const Survey *survey, const Visit *folder) {
    for (size_t i = 0; i < folder->ruling.state.count; i++) {
        const GlobNode *node = folder->ruling.state.items[i];
        if (matters(folder, node) && ((const RuleNode *)node->data)->needs_full_search)
            return true;
    }
    return !view_is_foreign(survey->plan, &folder->place);
}

// Scratch space is nobody's folder, so there a denied name can be taken in advance.
static bool gets_placeholder(const Visit *folder, const GlobNode *node) {
    const RuleNode *data = node->data;
    return view_is_scratch(&folder->place) && folder->level == LEVEL_OPEN && data->names_denied;
}

static void name_literals(Survey *survey, Arena *arena, const Visit *folder, const GlobNode *node,
                          ViewNames *names) {
    for (size_t i = 0; i < node->literals.count; i++) {
        const GlobNode *child = node->literals.items[i];
        if (!matters(folder, child))
            continue;
        Place place = view_child(arena, &folder->place, (ViewName){child->text, DT_UNKNOWN});
        if (place.type == DT_UNKNOWN && gets_placeholder(folder, child)) {
            place.type = DT_DIR;
            add_guard(survey, GUARD_FOLDER, &place, false);
        }
        if (place.type == DT_UNKNOWN)
            survey_opening(survey, &folder->place, &folder->ruling, child);
        else
            ARENA_PUSH(arena, names->items, names->count, (ViewName){child->text, place.type});
    }
}

static bool are_alike(const FolderTraits *left, const FolderTraits *right) {
    return left->mount == right->mount && left->pattern_count == right->pattern_count &&
           left->writable == right->writable &&
           memcmp(left->first, right->first, sizeof left->first) == 0;
}

// Notes the openings for the wildcard children of `node`, and returns whether any of them matters.
// Rules such as "*/*.key" all meet in every folder, so the work is done once for a run of like
// ones.
static bool survey_wildcards(const Survey *survey, const Visit *folder, const GlobNode *node) {
    RuleNode *data = node->data;
    FolderTraits traits = {.mount = folder->place.mount,
                           .pattern_count = survey->rules->pattern_count,
                           .writable = survey_is_writable(survey, &folder->place)};
    memcpy(traits.first, folder->ruling.first, sizeof traits.first);
    if (are_alike(&traits, &data->last_folder))
        return data->wildcards_matter;
    data->last_folder = traits;
    data->wildcards_matter = false;
    for (size_t i = 0; i < node->wild.count; i++) {
        survey_opening(survey, &folder->place, &folder->ruling, node->wild.items[i]);
        data->wildcards_matter |= matters(folder, node->wild.items[i]);
    }
    return data->wildcards_matter;
}

// Adds the names that the rules spell out. Returns whether a wildcard needs all the others.
static bool name_patterns(Survey *survey, Arena *arena, const Visit *folder, ViewNames *names) {
    bool needs_all = false;
    for (size_t i = 0; i < folder->ruling.state.count; i++) {
        const GlobNode *node = folder->ruling.state.items[i];
        if (!matters(folder, node))
            continue;
        if (node->kind == GLOB_DEEP) {
            survey_opening(survey, &folder->place, &folder->ruling, node);
            needs_all = true;
            continue;
        }
        name_literals(survey, arena, folder, node, names);
        needs_all |= node->wild.count && survey_wildcards(survey, folder, node);
    }
    return needs_all;
}

// What is in a protected folder may have other names.
static bool is_examined(const Visit *visit) {
    return view_is_users(&visit->place) &&
           (visit->level == LEVEL_HIDDEN ||
            (visit->level == LEVEL_READ_ONLY && view_is_writable(&visit->place)));
}

static void examine(Survey *survey, Arena *arena, const Visit *folder, ViewNames *names) {
    if (!survey->examinable || !view_can_enter(survey->plan, &folder->place) ||
        !view_list(arena, &folder->place, names))
        survey_flaw(survey, FLAW_UNEXAMINED, folder->place.path);
    survey->examinable -= names->count < survey->examinable ? names->count : survey->examinable;
}

// Gathers the names to visit. False if the folder has to be searched and cannot be.
static bool gather(Survey *survey, Arena *arena, const Visit *folder, ViewNames *names) {
    bool searched = is_searched(folder);
    if (searched && !view_can_enter(survey->plan, &folder->place))
        return !must_be_searched(survey, folder);
    if (searched && name_patterns(survey, arena, folder, names)) {
        if (!view_list(arena, &folder->place, names) && must_be_searched(survey, folder))
            return false;
    } else if (is_examined(folder)) {
        examine(survey, arena, folder, names);
    }
    view_list_mounts(arena, &folder->place, names);
    return true;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const ViewName *)left)->name, ((const ViewName *)right)->name);
}

static void visit_name(Survey *survey, Arena *arena, const Visit *folder, ViewName name);

static void visit_names(Survey *survey, Arena *arena, const Visit *folder, ViewNames *names) {
    if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
    for (size_t i = 0; i < names->count; i++)
        if (!i || compare_names(&names->items[i - 1], &names->items[i]) != 0)
            visit_name(survey, arena, folder, names->items[i]);
}

static void visit_folder(Survey *survey, Visit *visit, Level above) {
    AUTO_ARENA Arena arena = {0};
    ViewNames names = {0};
    // These cannot be covered, so what is in them is guarded piece by piece.
    bool is_root = strcmp(visit->place.path, "/") == 0;
    bool in_pieces =
        visit->level != LEVEL_OPEN && (is_root || strcmp(visit->place.path, "/dev") == 0);
    if (in_pieces)
        visit->level = LEVEL_OPEN;
    if (in_pieces && is_root)
        survey->guards.seals_root = view_is_writable(&visit->place);
    if ((in_pieces && !view_list(&arena, &visit->place, &names)) ||
        !gather(survey, &arena, visit, &names)) {
        // Its owner could open it up again, and what is in it would have no guard.
        if (view_is_users(&visit->place))
            survey_flaw(survey, FLAW_CLOSED, visit->place.path);
        visit->level = LEVEL_HIDDEN;
        names.count = 0;
    }
    guard(survey, visit, above);
    size_t count = survey->guards.count;
    visit_names(survey, &arena, visit, &names);
    if (visit->level == LEVEL_HIDDEN && above != LEVEL_HIDDEN)
        survey->guards.items[count - 1].passable = survey->guards.count > count;
}

// Whether a DENY spells out this name as a folder on its way.
static bool is_on_the_way(const Ruling *ruling) {
    for (size_t i = 0; i < ruling->state.count; i++)
        for (Operation op = 0; ruling->state.items[i]->kind == GLOB_LITERAL && op < OP_COUNT; op++)
            if (ruling_allows(ruling, op) && ruling_yields_to(ruling, ruling->state.items[i], op))
                return true;
    return false;
}

static void visit_place(Survey *survey, const Visit *folder, Visit *visit) {
    const Place *place = &visit->place;
    visit->level = level_of(visit);
    if (place->type == DT_LNK) {
        survey_symlink(survey, place, &folder->ruling, &visit->ruling);
        if (folder->level == LEVEL_HIDDEN && visit->level != LEVEL_HIDDEN)
            add_guard(survey, GUARD_LINK, place, true);
        return;
    }
    survey_second_mounts(survey, place, &folder->ruling, &visit->ruling);
    // A mount moves with the folders above it, and leaves its path free.
    if (place->is_mount && view_is_writable(&folder->place) && is_searched(visit))
        strings_add(survey->arena, &survey->pinned, folder->place.path);
    if (place->type == DT_DIR) {
        visit_folder(survey, visit, folder->level);
        return;
    }
    guard(survey, visit, folder->level);
    // Or a folder could take the file's place, with a denied name in it.
    if (is_on_the_way(&visit->ruling))
        strings_add(survey->arena, &survey->pinned, place->path);
    if (is_examined(visit) || (visit->level > folder->level && view_is_users(place)))
        survey_hard_links(survey, place);
}

static void visit_name(Survey *survey, Arena *arena, const Visit *folder, ViewName name) {
    Visit visit = {.ruling = ruling_step(&folder->ruling, name.name)};
    // Most of what a search meets is a plain file that no rule is about.
    bool plain = name.type == DT_REG && !survey->guards.seals_root && folder->level == LEVEL_OPEN &&
                 !folder->place.below_count && level_of(&visit) == LEVEL_OPEN &&
                 !is_on_the_way(&visit.ruling);
    if (!plain) {
        visit.place = view_child(arena, &folder->place, name);
        if (survey_git_place(survey, &visit.place)) {
            ruling_free(&visit.ruling);
            visit.ruling = ruling_at(survey->rules, visit.place.path);
        }
        if (visit.place.type != DT_UNKNOWN && !view_is_kernels(&visit.place))
            visit_place(survey, folder, &visit);
    }
    ruling_free(&visit.ruling);
}

void survey_walk(Survey *survey) {
    Visit root = {.place = view_place(survey->arena, survey->view, "/"),
                  .ruling = ruling_at(survey->rules, "/")};
    root.level = level_of(&root);
    visit_folder(survey, &root, LEVEL_OPEN);
    ruling_free(&root.ruling);
}
