#include "cli/nsjail/flags.h"

#include "jail/config/text/text.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

static const Flag table[] = {
    {"help", 'h', FLAG_HELP, ""},
    {"config", 'C', FLAG_CONFIG, ""},
    {"mode", 'M', FLAG_MODE, ""},
    {"exec_file", 'x', FLAG_SUGAR_TEXT, "exec_bin { path: %s }"},
    {"execute_fd", 0, FLAG_SUGAR, "exec_bin { exec_fd: true }"},
    {"hostname", 'H', FLAG_TEXT, ""},
    {"cwd", 'D', FLAG_TEXT, ""},
    {"env", 'E', FLAG_TEXT, "envar"},
    {"keep_env", 'e', FLAG_TRUE, ""},
    {"user", 'u', FLAG_ID_MAP, "uidmap"},
    {"group", 'g', FLAG_ID_MAP, "gidmap"},
    {"uid_mapping", 'U', FLAG_ID_MAP, "uidmap"},
    {"gid_mapping", 'G', FLAG_ID_MAP, "gidmap"},
    {"chroot", 'c', FLAG_CHROOT, ""},
    {"rw", 0, FLAG_ROOT_RW, ""},
    {"bindmount_ro", 'R', FLAG_MOUNT, "is_bind: true"},
    {"bindmount", 'B', FLAG_MOUNT, "is_bind: true rw: true"},
    {"tmpfsmount", 'T', FLAG_SUGAR_TEXT, "mount { dst: %s fstype:'tmpfs' options:'size=4M' rw:t }"},
    {"mount", 'm', FLAG_MOUNT, "rw: true"},
    {"symlink", 's', FLAG_MOUNT, "is_symlink: true"},
    {"disable_proc", 0, FLAG_NO_PROC, ""},
    {"proc_path", 0, FLAG_PROC_PATH, ""},
    {"proc_rw", 0, FLAG_PROC_RW, ""},
    {"experimental_mnt", 0, FLAG_MOUNT_API, ""},
    {"disable_clone_newnet", 'N', FLAG_FALSE, "clone_newnet"},
    {"iface_no_lo", 0, FLAG_TRUE, ""},
    {"silent", 0, FLAG_TRUE, ""},
    {"stderr_to_null", 0, FLAG_TRUE, ""},
    {"pass_fd", 0, FLAG_NUMBER, ""},
    {"skip_setsid", 0, FLAG_TRUE, ""},
    {"forward_signals", 0, FLAG_TRUE, ""},
    {"log", 'l', FLAG_TEXT, "log_file"},
    {"log_fd", 'L', FLAG_NUMBER, ""},
    {"verbose", 'v', FLAG_SUGAR, "log_level: DEBUG"},
    {"quiet", 'q', FLAG_SUGAR, "log_level: WARNING"},
    {"really_quiet", 'Q', FLAG_SUGAR, "log_level: FATAL"},
    {"time_limit", 't', FLAG_NUMBER, ""},
    {"max_cpus", 0, FLAG_NUMBER, ""},
    {"nice_level", 0, FLAG_NUMBER, ""},
    {"oom_score_adj", 0, FLAG_NUMBER, ""},
    {"disable_tsc", 0, FLAG_TRUE, ""},
    {"persona_addr_compat_layout", 0, FLAG_TRUE, ""},
    {"persona_addr_limit_3gb", 0, FLAG_TRUE, ""},
    {"persona_addr_no_randomize", 0, FLAG_TRUE, ""},
    {"persona_mmap_page_zero", 0, FLAG_TRUE, ""},
    {"persona_read_implies_exec", 0, FLAG_TRUE, ""},
    {"disable_rlimits", 0, FLAG_TRUE, "disable_rl"},
    {"rlimit_as", 0, FLAG_RLIMIT, ""},
    {"rlimit_core", 0, FLAG_RLIMIT, ""},
    {"rlimit_cpu", 0, FLAG_RLIMIT, ""},
    {"rlimit_fsize", 0, FLAG_RLIMIT, ""},
    {"rlimit_memlock", 0, FLAG_RLIMIT, ""},
    {"rlimit_msgqueue", 0, FLAG_RLIMIT, ""},
    {"rlimit_nofile", 0, FLAG_RLIMIT, ""},
    {"rlimit_nproc", 0, FLAG_RLIMIT, ""},
    {"rlimit_rtprio", 0, FLAG_RLIMIT, ""},
    {"rlimit_stack", 0, FLAG_RLIMIT, ""},
    {"cgroup_mem_max", 0, FLAG_NUMBER, ""},
    {"cgroup_mem_memsw_max", 0, FLAG_NUMBER, ""},
    {"cgroup_mem_swap_max", 0, FLAG_NUMBER, ""},
    {"cgroup_pids_max", 0, FLAG_NUMBER, ""},
    {"cgroup_cpu_ms_per_sec", 0, FLAG_NUMBER, ""},
    {"use_cgroupv2", 0, FLAG_TRUE, ""},
    {"detect_cgroupv2", 0, FLAG_TRUE, ""},
    {"cgroupv2_mount", 0, FLAG_TEXT, ""},
    {"bindhost", 0, FLAG_TEXT, ""},
    {"max_conns", 0, FLAG_NUMBER, ""},
    {"max_conns_per_ip", 'i', FLAG_NUMBER, ""},
    {"port", 'p', FLAG_PORT, ""},
    {"daemon", 'd', FLAG_TRUE, ""},
    {"no_pivotroot", 0, FLAG_TRUE, ""},
    {"keep_caps", 0, FLAG_TRUE, ""},
    {"cap", 0, FLAG_TEXT, ""},
    {"disable_no_new_privs", 0, FLAG_TRUE, ""},
    {"disable_clone_newuser", 0, FLAG_FALSE, "clone_newuser"},
    {"disable_clone_newns", 0, FLAG_FALSE, "clone_newns"},
    {"disable_clone_newpid", 0, FLAG_FALSE, "clone_newpid"},
    {"disable_clone_newipc", 0, FLAG_FALSE, "clone_newipc"},
    {"disable_clone_newuts", 0, FLAG_FALSE, "clone_newuts"},
    {"disable_clone_newcgroup", 0, FLAG_FALSE, "clone_newcgroup"},
    {"enable_clone_newtime", 0, FLAG_TRUE, "clone_newtime"},
    {"use_core_scheduling", 0, FLAG_TRUE, ""},
    {"seccomp_policy", 'P', FLAG_TEXT, "seccomp_policy_file"},
    {"seccomp_string", 0, FLAG_TEXT, ""},
    {"seccomp_log", 0, FLAG_TRUE, ""},
    {"seccomp_unotify", 0, FLAG_TRUE, ""},
    {"seccomp_unotify_report", 0, FLAG_TEXT, ""},
    {"cgroup_mem_mount", 0, FLAG_TEXT, ""},
    {"cgroup_mem_parent", 0, FLAG_TEXT, ""},
    {"cgroup_pids_mount", 0, FLAG_TEXT, ""},
    {"cgroup_pids_parent", 0, FLAG_TEXT, ""},
    {"cgroup_cpu_mount", 0, FLAG_TEXT, ""},
    {"cgroup_cpu_parent", 0, FLAG_TEXT, ""},
    {"cgroup_net_cls_classid", 0, FLAG_NUMBER, ""},
    {"cgroup_net_cls_mount", 0, FLAG_TEXT, ""},
    {"cgroup_net_cls_parent", 0, FLAG_TEXT, ""},
    {"iface_own", 0, FLAG_TEXT, ""},
    {"macvlan_iface", 'I', FLAG_TEXT, ""},
    {"macvlan_vs_ip", 0, FLAG_TEXT, ""},
    {"macvlan_vs_nm", 0, FLAG_TEXT, ""},
    {"macvlan_vs_gw", 0, FLAG_TEXT, ""},
    {"macvlan_vs_ma", 0, FLAG_TEXT, ""},
    {"macvlan_vs_mo", 0, FLAG_TEXT, ""},
    {"user_net", 0, FLAG_SUGAR, "user_net {}"},
};

enum { FIRST_LONG_CODE = 256, LIST_WIDTH = 96 };

static bool takes_value(const Flag *flag) {
    FlagKind kind = flag->kind;
    return kind != FLAG_TRUE && kind != FLAG_FALSE && kind != FLAG_SUGAR && kind != FLAG_HELP &&
           kind != FLAG_ROOT_RW && kind != FLAG_NO_PROC && kind != FLAG_PROC_RW;
}

const char *flag_field(const Flag *flag) {
    return flag->target[0] && flag->kind <= FLAG_RLIMIT ? flag->target : flag->name;
}

// The flag for a return value of getopt_long(), or NULL.
static const Flag *find(int code) {
    for (size_t i = 0; code && i < COUNT(table); i++)
        if (code == table[i].letter || code == FIRST_LONG_CODE + (int)i)
            return &table[i];
    return NULL;
}

static int fail_unknown(Arena *arena, const char *word, Error *err) {
    const char *name = arena_strndup(arena, word + 2, strcspn(word + 2, "=")), *names[COUNT(table)];
    for (size_t i = 0; i < COUNT(table); i++) {
        names[i] = table[i].name;
        if (strncmp(names[i], name, strlen(name)) == 0)
            return fail(err, EINVAL, "--%s is short for several flags, such as --%s", name,
                        names[i]);
    }
    const char *near = text_nearest(name, names, COUNT(names));
    if (near)
        return fail(err, EINVAL, "unknown flag --%s; did you mean --%s?", name, near);
    return fail(err, EINVAL, "unknown flag --%s; see `stockade nsjail --help`", name);
}

static int fail_usage(Arena *arena, const char *word, Error *err) {
    const Flag *flag = find(optopt);
    if (flag)
        return fail(err, EINVAL, "--%s %s", flag->name,
                    takes_value(flag) ? "needs a value" : "takes no value");
    if (!optopt)
        return fail_unknown(arena, word, err);
    return fail(err, EINVAL, "unknown flag -%c; put -- before a command that has flags of its own",
                optopt);
}

static void describe_for_getopt(struct option *options, Buffer *letters) {
    for (size_t i = 0; i < COUNT(table); i++) {
        const Flag *flag = &table[i];
        options[i] = (struct option){flag->name, takes_value(flag), NULL, FIRST_LONG_CODE + (int)i};
        if (flag->letter)
            buffer_printf(letters, "%c%s", flag->letter, takes_value(flag) ? ":" : "");
    }
}

int flags_parse(Arena *arena, char *const *words, Flags *flags, Error *err) {
    struct option options[COUNT(table) + 1] = {0};
    AUTO_BUFFER Buffer letters = {0};
    describe_for_getopt(options, &letters);
    Strings argv = {0}; // getopt_long() reorders it
    strings_add(arena, &argv, "nsjail");
    for (; *words; words++)
        ARENA_PUSH(arena, argv.items, argv.count, arena_copy_secret(arena, *words, strlen(*words)));
    *flags = (Flags){0};
    optind = opterr = 0;
    for (int code; !flags->help && (code = getopt_long((int)argv.count, argv.items, letters.data,
                                                       options, NULL)) != -1;) {
        const Flag *flag = find(code);
        if (!flag)
            return fail_usage(arena, argv.items[optind - 1], err);
        flags->help = flag->kind == FLAG_HELP;
        ARENA_PUSH(arena, flags->given, flags->given_count,
                   (GivenFlag){flag, takes_value(flag) ? optarg : NULL});
    }
    for (size_t i = (size_t)optind; i < argv.count; i++)
        strings_add(arena, &flags->command, argv.items[i]);
    return 0;
}

void flags_list(Buffer *out, bool (*wanted)(const Flag *flag)) {
    size_t line_start = out->length;
    for (const Flag *flag = table; flag < table + COUNT(table); flag++) {
        if (!wanted(flag))
            continue;
        if (out->length - line_start + strlen(flag->name) + strlen("  -x/-- VALUE") > LIST_WIDTH) {
            buffer_add_byte(out, '\n');
            line_start = out->length;
        }
        buffer_add_text(out, "  ");
        if (flag->letter)
            buffer_printf(out, "-%c/", flag->letter);
        buffer_printf(out, "--%s%s", flag->name, takes_value(flag) ? " VALUE" : "");
    }
    buffer_add_byte(out, '\n');
}
