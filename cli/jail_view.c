#include "cli/jail_view.h"

#include "cli/print.h"
#include "cli/process_view.h"

#include "jail/client/request.h"
#include "jail/config/units.h"
#include "jail/launch/mechanisms.h"

#include <inttypes.h>
#include <time.h>

int jail_view_load(const Store *store, JailView *view, Error *err) {
    view->store = store;
    return record_read(store, &view->record, err) < 0 ? -1
                                                      : named_inspect(store, &view->status, err);
}

static const Stockade__Mechanisms *or_none(const Stockade__Mechanisms *mechanisms) {
    static Stockade__Mechanisms none;
    return mechanisms ? mechanisms : &none;
}

json_t *mechanisms_json(const Stockade__Mechanisms *mechanisms) {
    const Stockade__Mechanisms *held = or_none(mechanisms);
    return json_pack("{ss? ss? ss?}", "memory", mechanism_name(held->memory), "pids",
                     mechanism_name(held->pids), "cpus", mechanism_name(held->cpus));
}

static const char *time_text(Arena *arena, int64_t seconds) {
    enum { SIZE = 32 };
    struct tm parts;
    char *text = arena_alloc(arena, SIZE);
    if (gmtime_r(&(time_t){seconds}, &parts))
        (void)strftime(text, SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return text;
}

static json_t *processes_json(const Stockade__JailStatus *status) {
    json_t *list = json_array();
    for (size_t i = 0; status && i < status->n_processes; i++)
        json_array_append_new(list, process_json(status->processes[i]));
    return list;
}

static json_t *mounts_json(const Config *config) {
    json_t *list = json_array();
    for (size_t i = 0; i < config->mount_count; i++) {
        const ConfigMount *mount = &config->mounts[i];
        const ProtobufCEnumValue *access =
            protobuf_c_enum_descriptor_get_value(&stockade__access__descriptor, (int)mount->access);
        if (mount->src)
            json_array_append_new(list, json_pack("{so so ss}", "dst", json_text(mount->dst), "src",
                                                  json_text(mount->src), "access", access->name));
    }
    return list;
}

json_t *jail_view_json(const JailView *view) {
    Arena *arena = view->store->arena;
    const Stockade__JailStatus *status = view->status;
    const Config *config = view->record.config;
    AUTO_BUFFER Buffer text = {0};
    record_print_config(&text, config);
    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(view->record.name));
    json_object_set_new(object, "state", json_text(status ? "running" : "stopped"));
    json_object_set_new(object, "pid", status ? json_integer(status->pid) : json_null());
    json_object_set_new(object, "created_at", json_text(time_text(arena, view->record.created_at)));
    json_object_set_new(object, "started_at",
                        json_text(status ? time_text(arena, status->started_at) : NULL));
    json_object_set_new(object, "execs", json_integer(status ? status->execs : 0));
    json_object_set_new(object, "processes", processes_json(status));
    json_object_set_new(object, "limits", mechanisms_json(status ? status->mechanisms : NULL));
    json_object_set_new(object, "idle_timeout_ms", json_number_or_null(config->idle_ms, 0));
    json_object_set_new(object, "ephemeral", json_boolean(config->ephemeral));
    json_object_set_new(object, "folder", json_text(view->store->folder));
    json_object_set_new(object, "mounts", mounts_json(config));
    json_object_set_new(object, "config", json_text(buffer_text(&text)));
    json_object_set_new(
        object, "warnings",
        json_texts(status ? status->warnings : NULL, status ? status->n_warnings : 0));
    json_object_set_new(object, "error", json_null());
    return object;
}

void jail_view_add_commands(Buffer *out, const JailView *view) {
    const char *separator = "";
    for (size_t i = 0; view->status && i < view->status->n_processes; i++) {
        if (!view->status->processes[i]->has_reason) {
            buffer_add_text(out, separator);
            process_add_command(out, view->status->processes[i]);
            separator = "; ";
        }
    }
}

static void describe_running(Buffer *out, const JailView *view) {
    const Stockade__JailStatus *status = view->status;
    const Stockade__Mechanisms *held = or_none(status->mechanisms);
    const Config *config = view->record.config;
    buffer_printf(out, "state     running since %s, supervisor %d, %u execs\n",
                  time_text(view->store->arena, status->started_at), status->pid, status->execs);
    if (held->memory)
        buffer_printf(out, "memory    %s, held by %s\n", units_size_text(config->memory).text,
                      mechanism_name(held->memory));
    if (config->pids)
        buffer_printf(out, "pids      %" PRIu64 ", held by %s\n", config->pids,
                      mechanism_name(held->pids));
    if (held->cpus)
        buffer_printf(out, "cpus      %g, held by %s\n", config->cpus, mechanism_name(held->cpus));
    for (size_t i = 0; i < status->n_processes; i++) {
        const Stockade__ProcessInfo *process = status->processes[i];
        if (process->has_reason)
            buffer_printf(out, "process   %u, %s with status %d: ", process->id,
                          result_reason(process->reason), process->exit_code);
        else
            buffer_printf(out, "process   %u, running as pid %d: ", process->id, process->pid);
        process_add_command(out, process);
        buffer_add_byte(out, '\n');
    }
    for (size_t i = 0; i < status->n_warnings; i++)
        add_line(out, "warning   ", status->warnings[i]);
}

void jail_view_describe(Buffer *out, const JailView *view) {
    Arena *arena = view->store->arena;
    const Config *config = view->record.config;
    add_line(out, "name      ", view->record.name);
    add_line(out, "created   ", time_text(arena, view->record.created_at));
    if (view->status)
        describe_running(out, view);
    else
        buffer_add_text(out, "state     stopped\n");
    for (size_t i = 0; i < config->mount_count; i++)
        if (config->mounts[i].src)
            add_line(
                out, "mount     ",
                arena_printf(arena, "%s from %s", config->mounts[i].dst, config->mounts[i].src));
    buffer_add_text(out, "config\n");
    record_print_config(out, config);
}
