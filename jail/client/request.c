#include "jail/client/request.h"

#include <sys/resource.h>

enum { MOST_AT_ONCE = 256 };

typedef struct {
    Call call;
    Answer *answer;
    Error *err;
    bool succeeded;
} Question;

static void keep_answer(void *owner, const Reply *reply) {
    Question *question = owner;
    question->succeeded = true;
    if (question->answer) {
        arena_adopt(question->call.store->arena, reply->arena);
        *question->answer = (Answer){reply->message, *reply->fds, question->call.supervisor};
        reply->fds->count = 0;
    }
    call_close(&question->call);
}

static void keep_error(void *owner, const Error *err) {
    *((Question *)owner)->err = *err;
}

int named_ask(const Store *store, const OpenOptions *options,
              const Stockade__ClientRequest *request, const Fds *fds, Answer *answer, Error *err) {
    CLEANUP(loop_free) Loop loop = {0};
    Question question = {.answer = answer, .err = err};
    question.call = (Call){&loop,
                           store,
                           options,
                           *request,
                           .replied = keep_answer,
                           .failed = keep_error,
                           .owner = &question};
    if (fds)
        question.call.fds = *fds;
    call_start(&question.call);
    while (question.call.is_active)
        if (loop_turn(&loop, err) < 0)
            call_close(&question.call);
    return question.succeeded ? 0 : -1;
}

int named_inspect(const Store *store, Stockade__JailStatus **status, Error *err) {
    Inspection item = {.store = store};
    named_inspect_all(&item, 1, &(Stockade__Inspect)STOCKADE__INSPECT__INIT, INSPECT_PATIENCE_MS);
    *status = item.status;
    if (item.error.code)
        *err = item.error;
    return item.error.code ? -1 : 0;
}

// Asks one jail after another.
typedef struct {
    Call call;
    Inspection *item;
} Inspector;

static void keep_status(void *owner, const Reply *reply) {
    Inspector *inspector = owner;
    arena_adopt(inspector->item->store->arena, reply->arena);
    inspector->item->status = reply->message->status;
    call_close(&inspector->call);
}

static void keep_failure(void *owner, const Error *err) {
    if (err->kind != ERROR_NOT_RUNNING)
        ((Inspector *)owner)->item->error = *err;
}

// Each takes a descriptor and two places in poll(), and the limit on open files bounds both.
static size_t inspectors_for(size_t count) {
    struct rlimit files;
    size_t most = MOST_AT_ONCE;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur / 4 < most)
        most = files.rlim_cur < 4 ? 1 : files.rlim_cur / 4;
    return count < most ? count : most;
}

void named_inspect_all(Inspection *items, size_t count, const Stockade__Inspect *what,
                       uint64_t patience_ms) {
    CLEANUP(loop_free) Loop loop = {0};
    size_t width = inspectors_for(count), next = 0;
    AUTO_FREE Inspector *inspectors = xcalloc(width + 1, sizeof *inspectors);
    for (bool busy = true; busy;) {
        busy = false;
        for (Inspector *inspector = inspectors; inspector < inspectors + width; inspector++) {
            if (!inspector->call.is_active && next < count) {
                Inspection *item = inspector->item = &items[next++];
                *item = (Inspection){.store = item->store};
                inspector->call =
                    (Call){&loop,
                           item->store,
                           .request = REQUEST(INSPECT, inspect, (Stockade__Inspect *)what),
                           .patience_ms = patience_ms,
                           .replied = keep_status,
                           .failed = keep_failure,
                           .owner = inspector};
                call_start(&inspector->call);
            }
            busy |= inspector->call.is_active;
        }
        Error err;
        if (!busy || loop_turn(&loop, &err) == 0)
            continue;
        for (Inspector *inspector = inspectors; inspector < inspectors + width; inspector++) {
            if (inspector->call.is_active)
                inspector->item->error = err;
            call_close(&inspector->call);
        }
    }
}
