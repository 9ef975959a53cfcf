#include "jail/init/fallocate_pacer.h"

#include "jail/base/memory.h"
#include "jail/init/deputy.h"

enum { BYTES_PER_US = 1000, LONGEST_TURN_US = 1000000 };

typedef struct PacedCall {
    struct PacedCall *next;
    struct seccomp_notif call;
} PacedCall;

// A call delays the next one, not itself. Its length is in a register, so it cannot change.
static void serve_queue(void *owner, short revents) {
    (void)revents;
    FallocatePacer *pacer = owner;
    uint64_t now_us = clock_ms() * 1000;
    if (pacer->next_turn_us < now_us)
        pacer->next_turn_us = now_us;
    while (pacer->queue && pacer->next_turn_us < now_us + 1000) {
        AUTO_FREE PacedCall *first = pacer->queue;
        pacer->queue = first->next;
        if (!call_is_waiting(pacer->listener, &first->call))
            continue;
        uint64_t turn_us = first->call.data.args[3] / BYTES_PER_US;
        pacer->next_turn_us += turn_us < LONGEST_TURN_US ? turn_us : LONGEST_TURN_US;
        call_continue(pacer->listener, &first->call);
    }
    pacer->timer.deadline = pacer->queue ? pacer->next_turn_us / 1000 : 0;
}

void pacer_open(FallocatePacer *pacer, Loop *loop, int listener) {
    *pacer = (FallocatePacer){.listener = listener,
                              .timer = {.fd = -1, .ready = serve_queue, .owner = pacer}};
    loop_add(loop, &pacer->timer);
}

// Also drops the calls whose callers have been killed, so the queue has at most one for a thread.
void pacer_add(FallocatePacer *pacer, const struct seccomp_notif *call) {
    PacedCall **link = &pacer->queue;
    for (PacedCall *queued; (queued = *link);) {
        if (call_is_waiting(pacer->listener, &queued->call)) {
            link = &queued->next;
            continue;
        }
        *link = queued->next;
        free(queued);
    }
    *link = xcalloc(1, sizeof **link);
    (*link)->call = *call;
    serve_queue(pacer, 0);
}
