#include "cli/process_view.h"

#include "cli/print.h"
#include "jail/wire/result.h"

#include <time.h>

json_t *process_json(const Stockade__ProcessInfo *process) {
    char started_at[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){process->started_at}, &parts))
        (void)strftime(started_at, sizeof started_at, "%Y-%m-%dT%H:%M:%SZ", &parts);
    bool over = process->has_reason;
    return json_pack("{sI so so ss sb ss? so sb sb sb}", "id", (json_int_t)process->id, "pid",
                     json_number_or_null((uint64_t)process->pid, 0), "command",
                     json_texts(process->argv, process->n_argv), "started_at", started_at,
                     "running", !over, "reason", over ? result_reason(process->reason) : NULL,
                     "exit_code", over ? json_integer(process->exit_code) : json_null(), "managed",
                     process->mode == STOCKADE__EXEC_MODE__EXEC_DETACHED, "stdin",
                     process->stdin_open, "terminal", process->terminal);
}

void process_add_command(Buffer *out, const Stockade__ProcessInfo *process) {
    for (size_t i = 0; i < process->n_argv; i++) {
        buffer_add_text(out, i ? " " : "");
        add_printable(out, process->argv[i]);
    }
}
