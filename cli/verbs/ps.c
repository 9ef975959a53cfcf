// `stockade ps`: lists a named jail's commands and managed processes.
#include "cli/name_options.h"
#include "cli/print.h"
#include "cli/process_options.h"
#include "cli/process_view.h"
#include "cli/verbs.h"
#include "jail/client/legacy.h"

static void add_row(Arena *arena, Buffer *out, const Stockade__ProcessInfo *process, bool paused) {
    const char *state = paused ? "paused" : "running";
    if (process->has_reason)
        state = arena_printf(arena, "%s (%d)", result_reason(process->reason), process->exit_code);
    buffer_printf(out, "%-6u %-7s %-8s %-15s ", process->id,
                  process->pid ? arena_printf(arena, "%d", process->pid) : "-",
                  process->mode == STOCKADE__EXEC_MODE__EXEC_DETACHED ? "managed" : "exec", state);
    process_add_command(out, process);
    buffer_add_byte(out, '\n');
}

static int ps(const Arguments *arguments, Error *err) {
    Store store;
    if (process_options_store(arguments, &store, err) < 0)
        return -1;
    Stockade__Inspect what = STOCKADE__INSPECT__INIT;
    PROTO_SET(&what, all_processes, true);
    Inspection inspection = {.store = &store};
    named_inspect_all(&inspection, 1, &what, INSPECT_PATIENCE_MS);
    const Stockade__JailStatus *status = inspection.status;
    if (inspection.error.code) {
        *err = inspection.error;
        return -1;
    }
    if (status && !status->release) // release 0.1 would list only the managed processes
        return legacy_fail_restart_needed(&store, err);
    size_t count = status ? status->n_processes : 0;
    if (option_value(arguments, "json")) {
        json_t *list = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(list, process_json(status->processes[i]));
        return print_json(json_pack("{so sn}", "processes", list, "error"), err);
    }
    AUTO_BUFFER Buffer text = {0};
    buffer_printf(&text, "%-6s %-7s %-8s %-15s %s\n", "ID", "PID", "KIND", "STATE", "COMMAND");
    for (size_t i = 0; i < count; i++)
        add_row(arguments->arena, &text, status->processes[i], status->paused);
    return print_text(&text, err);
}

const Verb ps_verb = {
    .name = "ps",
    .usage = "NAME [--json]",
    .summary = "list a jail's commands and managed processes",
    .details =
        "Lists every running command, and the managed processes that ended last, each with the id\n"
        "that `attach` and `kill` take. It does not wake the jail.",
    .groups = {&name_options, &json_options},
    .least_operands = 1,
    .most_operands = 1,
    .run = ps,
};
