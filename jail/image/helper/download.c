// Downloads blobs side by side, each thread on a connection of its own, while the main thread draws
// the progress bar. The first failure cancels the rest.
#include "jail/base/loop.h"
#include "jail/image/helper/progress.h"
#include "jail/image/helper/registry.h"
#include "jail/image/helper/retry.h"

#include <errno.h>
#include <string.h>
#include <time.h>

enum { MAX_THREADS = 4, POLL_MS = 50, REDRAW_NS = 100 * 1000 * 1000, STALLS_PER_PULL = 10 };

typedef struct {
    Blob blob;
    _Atomic uint64_t received;
} Job;

typedef struct {
    Registry *registry;
    Job *jobs;
    size_t count;
    atomic_size_t next;
    Error *err; // written by the thread that cancels
} Queue;

typedef struct {
    Queue *queue;
    Connection *connection, own_connection;
    pthread_t thread;
} Worker;

// Returns BLOB_PRESENT or BLOB_BUSY, or -1.
static int try_job(Worker *worker, Job *job, Error *err) {
    Registry *registry = worker->queue->registry;
    AUTO_BLOB_WRITER BlobWriter writer = {0};
    int state = blob_writer_open(&writer, registry->pull->blobs, &job->blob, false, err);
    if (state == BLOB_OPENED) {
        worker->connection->progress = &job->received;
        state =
            registry_download(registry, worker->connection, &writer, err) < 0 ? -1 : BLOB_PRESENT;
        worker->connection->progress = NULL;
    }
    if (state == BLOB_PRESENT)
        job->received = job->blob.size;
    return state;
}

// Another pull is writing the blob. If that one dies, this one goes on where it stopped.
static int wait_for_job(Worker *worker, Job *job, Error *err) {
    Registry *registry = worker->queue->registry;
    uint64_t patience = (uint64_t)registry->network.stall_seconds * STALLS_PER_PULL * 1000;
    uint64_t last_change = clock_ms();
    int state;
    while ((state = try_job(worker, job, err)) == BLOB_BUSY) {
        uint64_t size = blobs_partial_size(registry->pull->blobs, &job->blob);
        if (atomic_exchange(&job->received, size) != size)
            last_change = clock_ms();
        if (!network_sleep(&registry->network, POLL_MS) || clock_ms() - last_change > patience)
            return fail(err, ETIMEDOUT, "another pull is downloading %s, and has stalled",
                        job->blob.digest.text);
    }
    return state;
}

// Blobs that another pull has are left for last, so that racing pulls share the work.
static int run_jobs(Worker *worker, Error *err) {
    Queue *queue = worker->queue;
    AUTO_FREE bool *busy = xcalloc(queue->count, sizeof *busy);
    for (size_t i; !queue->registry->network.cancelled && (i = queue->next++) < queue->count;) {
        int state = try_job(worker, &queue->jobs[i], err);
        if (state < 0)
            return -1;
        busy[i] = state == BLOB_BUSY;
    }
    for (size_t i = 0; i < queue->count; i++)
        if (busy[i] && wait_for_job(worker, &queue->jobs[i], err) < 0)
            return -1;
    return 0;
}

static void *work(void *argument) {
    Worker *worker = argument;
    Error err;
    if (run_jobs(worker, &err) < 0 &&
        !atomic_exchange(&worker->queue->registry->network.cancelled, true))
        *worker->queue->err = err;
    connection_close(&worker->own_connection);
    return NULL;
}

static void draw(const Queue *queue, Progress *progress) {
    uint64_t received = 0, total = 0;
    for (size_t i = 0; i < queue->count; i++) {
        received += queue->jobs[i].received;
        total += queue->jobs[i].blob.size;
    }
    progress_draw(progress, received, total);
}

static void join(Worker *worker, Progress *progress) {
    if (!worker->queue->registry->pull->progress) {
        pthread_join(worker->thread, NULL);
        return;
    }
    struct timespec deadline;
    do {
        draw(worker->queue, progress);
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + REDRAW_NS) / 1000000000;
        deadline.tv_nsec = (deadline.tv_nsec + REDRAW_NS) % 1000000000;
    } while (pthread_clockjoin_np(worker->thread, NULL, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT);
}

// The largest blob decides when the pull ends, so it starts first.
static int larger_first(const void *left, const void *right) {
    uint64_t a = ((const Job *)left)->blob.size, b = ((const Job *)right)->blob.size;
    return (a < b) - (a > b);
}

int download_blobs(Source *source, const Blob *blobs, size_t count, Error *err) {
    Registry *registry = (Registry *)source;
    Queue queue = {.registry = registry, .err = err};
    queue.jobs = arena_alloc(registry->pull->arena, (count + 1) * sizeof *queue.jobs);
    for (size_t i = 0; i < count; i++)
        if (!blobs_have(registry->pull->blobs, &blobs[i]))
            queue.jobs[queue.count++].blob = blobs[i];
    qsort(queue.jobs, queue.count, sizeof *queue.jobs, larger_first);

    Worker workers[MAX_THREADS];
    size_t started = 0;
    for (; started < MAX_THREADS && started < queue.count; started++) {
        Worker *worker = &workers[started];
        *worker = (Worker){.queue = &queue, .own_connection.network = &registry->network};
        worker->connection = started ? &worker->own_connection : &registry->connection;
        if (pthread_create(&worker->thread, NULL, work, worker) == 0)
            continue;
        if (!started) // at a limit on processes, one blob at a time still works
            work(worker);
        break;
    }
    Progress progress = {.name = registry->pull->reference.repository};
    for (size_t i = 0; i < started; i++)
        join(&workers[i], &progress);
    progress_erase(&progress);
    return registry->network.cancelled ? -1 : 0;
}
