#include "cli/mcp/calls.h"

#include "cli/mcp/excerpt.h"
#include "cli/mcp/rpc.h"
#include "cli/mcp/schema.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_RUNNING = 32, MOST_CALLS = 1024, MOST_REQUEST_BYTES = 128 << 20 };
// The file tools have caps of their own; this bounds what very long paths add.
enum { MOST_FILE_TEXT = 256 << 10 };

typedef struct Call {
    struct Call *next;
    Calls *calls;
    json_t *request;
    size_t size;
    pid_t worker; // 0 while it waits
    Watch output;
    Excerpt text;
} Call;

static const json_t *param(const Call *call, const char *name) {
    return json_object_get(json_object_get(call->request, "params"), name);
}

static _Noreturn void work(const Call *call, pid_t server, int output) {
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server ||
        dup2(null, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        fd_close_from(STDERR_FILENO + 1, NULL, 0) < 0)
        _exit(EXIT_SETUP_FAILED);
    _exit(!tools_call(call->calls->jail, json_string_value(param(call, "name")),
                      param(call, "arguments")));
}

// Returns the worker's wait status.
static int reap(Call *call) {
    int status = 0;
    loop_remove(call->calls->loop, &call->output);
    fd_close(&call->output.fd);
    TEMP_FAILURE_RETRY(waitpid(call->worker, &status, 0));
    call->calls->running--;
    return status;
}

static void forget(Call *call) {
    Calls *calls = call->calls;
    Call **link = &calls->first;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    calls->count--;
    calls->request_bytes -= call->size;
    json_decref(call->request);
    excerpt_free(&call->text);
    free(call);
}

static void finish(Call *call, const char *remark, bool is_error) {
    AUTO_BUFFER Buffer text = {0};
    excerpt_print(&text, &call->text);
    buffer_add_text(&text, remark);
    if (!text.length)
        buffer_add_text(&text, "[no output]");
    call->calls->respond(call->calls->owner,
                         rpc_tool_result(call->request, text.data, text.length, is_error));
    forget(call);
}

static void start_waiting(Calls *calls);

static void on_output(void *owner, short revents) {
    (void)revents;
    Call *call = owner;
    Calls *calls = call->calls;
    char chunk[65536];
    ssize_t got = fd_read(call->output.fd, chunk, sizeof chunk);
    if (got > 0) {
        excerpt_add(&call->text, chunk, (size_t)got);
        return;
    }
    int status = reap(call);
    bool is_whole = WIFEXITED(status) && WEXITSTATUS(status) <= 1;
    finish(call, is_whole ? "" : "\n[the call broke off in the server]", status != 0);
    start_waiting(calls);
}

static int start(Call *call) {
    int ends[2];
    pid_t server = getpid();
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int output = ends[0];
    AUTO_CLOSE int input = ends[1];
    if ((call->worker = fork()) == 0)
        work(call, server, input);
    if (call->worker < 0)
        return -1;
    bool is_exec = strcmp(json_string_value(param(call, "name")), "exec") == 0;
    call->text.part = (is_exec ? EXEC_KIB << 10 : MOST_FILE_TEXT) / 2;
    call->output =
        (Watch){.fd = fd_take(&output), .events = POLLIN, .ready = on_output, .owner = call};
    loop_add(call->calls->loop, &call->output);
    call->calls->running++;
    return 0;
}

static void start_waiting(Calls *calls) {
    for (Call *call = calls->first, *next; call && calls->running < MOST_RUNNING; call = next) {
        next = call->next;
        if (!call->worker && start(call) < 0)
            finish(call, "the server is out of processes or descriptors", true);
    }
}

void calls_add(Calls *calls, json_t *request, size_t size) {
    if (calls->count == MOST_CALLS || calls->request_bytes + size > MOST_REQUEST_BYTES) {
        calls->respond(calls->owner, rpc_error(json_object_get(request, "id"), RPC_INTERNAL_ERROR,
                                               "too many calls are waiting"));
        json_decref(request);
        return;
    }
    Call **link = &calls->first;
    while (*link)
        link = &(*link)->next;
    *link = xcalloc(1, sizeof **link);
    **link = (Call){.calls = calls, .request = request, .size = size};
    calls->count++;
    calls->request_bytes += size;
    start_waiting(calls);
}

void calls_cancel(Calls *calls, const json_t *id) {
    for (Call *call = calls->first, *next; call; call = next) {
        next = call->next;
        if (id && !json_equal(id, json_object_get(call->request, "id")))
            continue;
        if (call->worker) {
            kill(call->worker, SIGKILL);
            reap(call);
        }
        forget(call);
    }
    start_waiting(calls);
}
