// `stockade nsjail`: runs one command with nsjail's flags, logging and exit statuses. cli/nsjail
// translates the flags into a config.
#include "cli/nsjail/refusals.h"
#include "cli/nsjail/translate.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include "cli/self.h"
#include "cli/session/run_once.h"
#include "jail/base/fd.h"
#include "jail/base/path.h"
#include "jail/launch/planning.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_NSJAIL_FAILED = 255 };

static bool is_refused(const Flag *flag) {
    return flag->kind == FLAG_PORT || refusal_of(flag_field(flag));
}

static bool is_taken(const Flag *flag) {
    return !is_refused(flag);
}

static int print_help(Error *err) {
    AUTO_BUFFER Buffer text = {0};
    buffer_printf(&text, "Usage: stockade nsjail %s\n\n%s\n\nFlags:\n", nsjail_verb.usage,
                  nsjail_verb.details);
    flags_list(&text, is_taken);
    buffer_add_text(&text, "\nRefused:\n");
    flags_list(&text, is_refused);
    return print_text(&text, err);
}

// Always returns a new descriptor, because silence() may later replace stderr with /dev/null.
static int open_log(const Nsjail__Config *message, Error *err) {
    const char *path = message->log_file;
    int wanted = message->has_log_fd ? message->log_fd : STDERR_FILENO;
    if (path && path[0]) {
        int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0640);
        return log < 0 ? fail_errno(err, "cannot open the log %s", path) : log;
    }
    int log = fcntl(wanted, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return log < 0 ? fail_errno(err, "cannot log to descriptor %d", wanted) : log;
}

static void log_warnings(int log, const Request *request, char *const *warnings, size_t count) {
    for (size_t i = 0; request->message->log_level <= NSJAIL__LOG_LEVEL__WARNING && i < count; i++)
        print_message_to(log, arena_printf(request->arena, "warning: %s", warnings[i]));
}

// Redirects our own streams to /dev/null, which gives the command the same.
static int silence(const Nsjail__Config *message, Error *err) {
    if (!message->silent && !message->stderr_to_null)
        return 0;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = message->silent ? STDIN_FILENO : STDERR_FILENO; fd <= STDERR_FILENO; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return fail_errno(err, "cannot open /dev/null");
    return 0;
}

// Sets our own oom_score_adj, which the jail inherits.
static int adjust_oom_score(const Request *request, Error *err) {
    const Nsjail__Config *message = request->message;
    if (message->has_oom_score_adj &&
        fd_write_file(AT_FDCWD, "/proc/self/oom_score_adj",
                      arena_printf(request->arena, "%d", message->oom_score_adj)) < 0)
        return fail_errno(err, "cannot set oom_score_adj to %d", message->oom_score_adj);
    return 0;
}

// Sets STOCKADE_CGROUP from nsjail's cgroup v2 settings. If nsjail's default location is not
// writable, it is left alone, and stockade looks for a cgroup in its usual way.
static int choose_cgroup(Request *request, Error *err) {
    const Nsjail__Config *message = request->message;
    const char *named = message->cgroupv2_mount, *folder = named ? named : "/sys/fs/cgroup";
    if (!message->use_cgroupv2 && !message->detect_cgroupv2) {
        if (named)
            request_warn(request, "cgroupv2_mount counts only with use_cgroupv2, as in nsjail");
        return 0;
    }
    if (folder[0] != '/')
        return request_fail(request, &message->cgroupv2_mount, err, "the path must be absolute");
    if (!named && access(path_join(request->arena, folder, "cgroup.subtree_control"), W_OK) < 0)
        return 0;
    return setenv("STOCKADE_CGROUP", folder, named != NULL) < 0
               ? fail_errno(err, "cannot choose the cgroup")
               : 0;
}

static int report(int log, const Request *request, const Result *result) {
    const Stockade__Ended *ended = &result->ended;
    bool failed = ended->reason == STOCKADE__REASON__REASON_SETUP_FAILED ||
                  (ended->error && ended->exit_code == EXIT_SETUP_FAILED);
    log_warnings(log, request, ended->warnings, ended->n_warnings);
    if (ended->error && (failed || request->message->log_level <= NSJAIL__LOG_LEVEL__INFO))
        print_message_to(log, ended->error);
    if (failed)
        return EXIT_NSJAIL_FAILED;
    if (result->ending_signal)
        return EXIT_SIGNAL_BASE + result->ending_signal;
    return ended->reason == STOCKADE__REASON__REASON_TIMEOUT ? EXIT_SIGNAL_BASE + SIGKILL
                                                             : ended->exit_code;
}

static int launch(int log, Request *request, Error *err) {
    Config *config = NULL;
    Command command;
    Plan plan;
    CLEANUP(result_free) Result result = {0};
    if (translate(request, &config, &command, err) < 0 || choose_cgroup(request, err) < 0)
        return -1;
    log_warnings(log, request, request->warnings.items, request->warnings.count);
    if (launch_plan(request->arena, config, &plan, err) < 0 || adjust_oom_score(request, err) < 0 ||
        silence(request->message, err) < 0 || run_once(&plan, &command, &result, err) < 0)
        return -1;
    return report(log, request, &result);
}

static int run_logging_to(int *log, Arena *arena, char **argv, char **words, Error *err) {
    Flags flags;
    Request request;
    if (flags_parse(arena, words, &flags, err) < 0)
        return -1;
    if (flags.help)
        return print_help(err);
    // self_protect() may re-execute the program, so it must come before a config is read from a
    // pipe.
    if (self_protect(argv, err) < 0 || request_load(arena, &flags, &request, err) < 0)
        return -1;
    *log = open_log(request.message, err);
    return *log < 0 ? -1 : launch(*log, &request, err);
}

static int run(Arena *arena, char **argv, char **words) {
    Error err;
    AUTO_CLOSE int log = -1;
    int status = run_logging_to(&log, arena, argv, words, &err);
    if (status >= 0)
        return status;
    print_message_to(log < 0 ? STDERR_FILENO : log, err.text);
    return EXIT_NSJAIL_FAILED;
}

const Verb nsjail_verb = {
    .name = "nsjail",
    .usage = "[FLAGS] -- PROGRAM [ARGUMENTS...]",
    .summary = "run one command with nsjail's flags and config files",
    .details =
        "Stands in for nsjail's one-shot mode, with its defaults and units, and with stockade's\n"
        "guards on top. So does stockade itself when it is started through a link named nsjail.\n\n"
        "Exits with the command's status; 128+N for signal N; 137 at the time limit; 255 if the\n"
        "command cannot be started.",
    .run_words = run,
};
