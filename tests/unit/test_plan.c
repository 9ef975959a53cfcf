// Plans are made from made-up host facts, so nothing here needs privilege or touches a file.
#include "jail/plan/plan.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#undef fail
#include <cmocka.h>

enum { USER = 1234, HARD_LIMIT = 5000 };

typedef struct {
    Arena arena;
    Config *config;
    Host host;
    Plan plan;
    Error err;
} World;

static void world_free(World *world) {
    arena_free(&world->arena);
}
#define WORLD(text)                                                                                \
    CLEANUP(world_free) World world = {0};                                                         \
    describe(&world, text)

// An ordinary user's host, on which every source is a public folder of that user's.
static void describe(World *world, const char *text) {
    static SystemEntry system[] = {{.path = "/usr", .source = "/usr"},
                                   {.path = "/bin", .link = "usr/bin"}};
    Config *config = world->config = config_new(&world->arena);
    if (config_add_text(config, "test", text, false, &world->err) < 0 ||
        config_validate(config, &world->err) < 0)
        fail_msg("%s", world->err.text);
    Host *host = &world->host;
    *host = (Host){.uid = USER, .gid = USER, .landlock_abi = 3, .system = system};
    host->system_count = COUNT(system);
    for (size_t i = 0; i < RLIM_NLIMITS; i++)
        host->rlimits[i] = (struct rlimit){HARD_LIMIT / 2, HARD_LIMIT};
    host->sources = arena_alloc(&world->arena, config->mount_count * sizeof *host->sources);
    for (size_t i = 0; i < config->mount_count; i++)
        host->sources[i] = (HostPath){
            .real = config->mounts[i].src, .mode = S_IFDIR | 0755, .uid = USER, .gid = USER};
}

static void become_root(World *world) {
    world->host.uid = world->host.gid = 0;
    world->host.is_root = world->host.maps_others = true;
}

static const Plan *planned(World *world) {
    if (plan_make(&world->arena, world->config, &world->host, &world->plan, &world->err) < 0)
        fail_msg("%s", world->err.text);
    return &world->plan;
}

static void assert_refused(World *world, const char *cause) {
    assert_int_equal(
        plan_make(&world->arena, world->config, &world->host, &world->plan, &world->err), -1);
    if (!strstr(world->err.text, cause))
        fail_msg("%s", world->err.text);
}

// Its `dst` is NULL if there is none.
static const PlanMount *at(const Plan *plan, const char *dst) {
    static const PlanMount none;
    for (size_t i = 0; i < plan->mount_count; i++)
        if (strcmp(plan->mounts[i].dst, dst) == 0)
            return &plan->mounts[i];
    return &none;
}

static void an_empty_config_makes_nothing_of_the_host_writable(void **state) {
    (void)state;
    WORLD("");
    const Plan *plan = planned(&world);
    for (size_t i = 0; i < plan->mount_count; i++)
        assert_int_equal(plan->mounts[i].writable, plan->mounts[i].kind == MOUNT_SCRATCH ||
                                                       plan->mounts[i].kind == MOUNT_MQUEUE);
    assert_int_equal(at(plan, "/mnt/user-data/workspace")->kind, MOUNT_SCRATCH);
    assert_true(plan->own_network);
    assert_int_equal(plan->ids.host_uid, USER);
    assert_int_equal(plan->warnings.count, 0);
    for (size_t i = 0; i < plan->rlimit_count; i++)
        assert_int_not_equal(plan->rlimits[i].resource, RLIMIT_AS);
}

static void folders_come_first_and_the_last_mount_for_a_place_wins(void **state) {
    (void)state;
    WORLD("mount { src: '/1' dst: '/a/b' } mount { src: '/2' dst: '/a' }"
          "mount { src: '/3' dst: '/a' } mount { src: '/4' dst: '/bin/x' }");
    const Plan *plan = planned(&world);
    assert_string_equal(at(plan, "/a")->src, "/3");
    assert_ptr_equal(at(plan, "/a") + 1, at(plan, "/a/b"));
    assert_int_equal(at(plan, "/a/b")->trusted_length, strlen("/a"));
    assert_string_equal(at(plan, "/usr/bin/x")->src, "/4");
}

static void a_missing_source_is_made_left_out_or_refused(void **state) {
    (void)state;
    WORLD("workspace { src: '/w' } skills { src: '/s' } mount { src: '/o' optional: true }");
    world.host.sources[ROLE_WORKSPACE].error = world.host.sources[ROLE_OTHER].error = ENOENT;
    assert_true(at(planned(&world), "/mnt/user-data/workspace")->create);
    assert_null(at(&world.plan, "/o")->dst);
    world.host.sources[ROLE_SKILLS].error = ENOENT;
    assert_refused(&world, "/s does not exist");
}

static void devices_and_symlinks_that_a_jail_could_have_made_are_refused(void **state) {
    (void)state;
    WORLD("workspace { src: '/w' } mount { src: '/m' }");
    HostPath *source = &world.host.sources[ROLE_OTHER];
    strings_add(&world.arena, &source->links, "/w-not/link");
    assert_non_null(at(planned(&world), "/m")->dst);
    source->mode = S_IFBLK;
    assert_refused(&world, "is a device");
    strings_add(&world.arena, &source->links, "/w/link");
    assert_refused(&world, "symlink /w/link");
}

static void the_state_folder_is_masked_and_the_way_to_it_pinned(void **state) {
    (void)state;
    WORLD("mount { src: '/h' dst: '/rw' access: READ_WRITE } mount { src: '/h' dst: '/ro' }");
    world.host.state.real = "/h/state/jails";
    world.host.images.real = "/h/state/images";
    const Plan *plan = planned(&world);
    assert_int_equal(at(plan, "/rw/state/jails")->kind, MOUNT_MASK);
    assert_int_equal(at(plan, "/ro/state/jails")->kind, MOUNT_MASK);
    assert_int_equal(at(plan, "/ro/state/images")->kind, MOUNT_MASK);
    assert_int_equal(at(plan, "/rw/state")->kind, MOUNT_PIN);
    assert_null(at(plan, "/ro/state")->dst);
}

static void roots_jail_never_runs_as_root(void **state) {
    (void)state;
    WORLD("workspace { src: '/w' } mount { src: '/etc/x' }");
    become_root(&world);
    assert_int_equal(planned(&world)->ids.host_uid, USER);
    world.host.sources[ROLE_WORKSPACE].uid = world.host.sources[ROLE_OTHER].uid = 0;
    assert_int_equal(planned(&world)->ids.host_uid, HOST_ID_FOR_ROOT);
    assert_int_equal(at(&world.plan, "/mnt/user-data/workspace")->idmap, IDMAP_REQUIRED);
    assert_int_equal(at(&world.plan, "/etc/x")->idmap, IDMAP_NO);
    world.host.maps_others = false;
    assert_refused(&world, "machine's root");
}

static void the_process_limit_has_room_for_init_and_stays_below_the_callers(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t limit;
    } cases[] = {
        {"", 2049},
        {"limits { pids: 10 }", 11},
        {"limits { pids: 9999 }", HARD_LIMIT},
        {"rlimits { processes: 3000 }", 3000},
        {"limits { pids: 10 } rlimits { processes: 5 }", 5},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        WORLD(cases[i].text);
        assert_int_equal(planned(&world)->process_limit, cases[i].limit);
    }
    WORLD("rlimits { open_files: 5001 }");
    assert_refused(&world, "hard limit of 5000");
}

static void an_old_landlock_is_named_in_the_warnings(void **state) {
    (void)state;
    WORLD("");
    world.host.landlock_abi = 1;
    assert_int_equal(planned(&world)->landlock_abi, 0);
    assert_non_null(strstr(world.plan.warnings.items[0], "Landlock"));
}

static void only_named_variables_get_in_and_the_configs_come_last(void **state) {
    (void)state;
    WORLD("pass_env: 'A' env { key: 'A' value: 'own' }");
    Strings env = {0};
    plan_environment(&world.arena, world.config, (char *[]){"A=passed", "AB=no", NULL}, true, &env);
    assert_string_equal(env.items[env.count - 2], "A=passed");
    assert_string_equal(env.items[env.count - 1], "A=own");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_config_makes_nothing_of_the_host_writable),
        cmocka_unit_test(folders_come_first_and_the_last_mount_for_a_place_wins),
        cmocka_unit_test(a_missing_source_is_made_left_out_or_refused),
        cmocka_unit_test(devices_and_symlinks_that_a_jail_could_have_made_are_refused),
        cmocka_unit_test(the_state_folder_is_masked_and_the_way_to_it_pinned),
        cmocka_unit_test(roots_jail_never_runs_as_root),
        cmocka_unit_test(the_process_limit_has_room_for_init_and_stays_below_the_callers),
        cmocka_unit_test(an_old_landlock_is_named_in_the_warnings),
        cmocka_unit_test(only_named_variables_get_in_and_the_configs_come_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
