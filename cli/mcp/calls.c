#include "cli/mcp/calls.h"

#include "cli/mcp/rpc.h"

enum { MOST_RUNNING = 32, MOST_CALLS = 1024, MOST_REQUEST_BYTES = 128 << 20 };

typedef struct Entry {
    struct Entry *next;
    Calls *calls;
    json_t *request;
    size_t size;
    ToolCall *tool; // NULL while it waits
} Entry;

static void forget(Entry *entry) {
    Calls *calls = entry->calls;
    Entry **link = &calls->first;
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    calls->count--;
    calls->request_bytes -= entry->size;
    if (entry->tool) {
        tool_call_free(entry->tool);
        calls->running--;
    }
    json_decref(entry->request);
    free(entry);
}

static void start_waiting(Calls *calls);

static void on_finished(void *owner, const Buffer *text, bool is_error) {
    Entry *entry = owner;
    Calls *calls = entry->calls;
    calls->respond(calls->owner,
                   rpc_tool_result(entry->request, text->data, text->length, is_error));
    forget(entry);
    start_waiting(calls);
}

static void start_waiting(Calls *calls) {
    for (Entry *entry = calls->first; entry && calls->running < MOST_RUNNING; entry = entry->next) {
        if (entry->tool)
            continue;
        const json_t *params = json_object_get(entry->request, "params");
        entry->tool = tool_call_start(calls->jail, calls->loop,
                                      json_string_value(json_object_get(params, "name")),
                                      json_object_get(params, "arguments"), on_finished, entry);
        calls->running++;
    }
}

void calls_add(Calls *calls, json_t *request, size_t size) {
    if (calls->count == MOST_CALLS || calls->request_bytes + size > MOST_REQUEST_BYTES) {
        calls->respond(calls->owner, rpc_error(json_object_get(request, "id"), RPC_INTERNAL_ERROR,
                                               "too many calls are waiting"));
        json_decref(request);
        return;
    }
    Entry **link = &calls->first;
    while (*link)
        link = &(*link)->next;
    *link = xcalloc(1, sizeof **link);
    **link = (Entry){.calls = calls, .request = request, .size = size};
    calls->count++;
    calls->request_bytes += size;
    start_waiting(calls);
}

void calls_cancel(Calls *calls, const json_t *id) {
    for (Entry *entry = calls->first, *next; entry; entry = next) {
        next = entry->next;
        if (!id || json_equal(id, json_object_get(entry->request, "id")))
            forget(entry);
    }
    start_waiting(calls);
}
