#include "cli/jail_survey.h"

#include "cli/labels.h"

#include "jail/client/request.h"

#include <errno.h>
#include <string.h>

// Supervisors are queried concurrently, in batches because each query takes a descriptor.
enum { BATCH = 128, PATIENCE_MS = 3000 };

typedef struct {
    Store store;
    JailView view;
    Error unreadable;
} Entry;

static int compare_stores(const void *left, const void *right) {
    return strcmp(((const Store *)left)->name, ((const Store *)right)->name);
}

// A jail whose record cannot be read is reported with its error, and does not stop the listing.
static void survey_batch(const Arguments *arguments, const JailSurvey *survey, const Store *stores,
                         size_t count) {
    AUTO_ARENA Arena arena = {0};
    Entry *entries = arena_alloc(&arena, count * sizeof *entries), *end = entries;
    Inspection *inspections = arena_alloc(&arena, count * sizeof *inspections);
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        end->store = stores[i];
        end->store.arena = &arena;
        end->view = (JailView){.store = &end->store, .record.name = stores[i].name};
        bool readable = record_read(&end->store, &end->view.record, &end->unreadable) == 0;
        if ((!readable && end->unreadable.code == ENOENT) ||
            !label_filter_matches(arguments, end->view.record.config))
            continue;
        if (readable)
            inspections[asked++].store = &end->store;
        end++;
    }
    Stockade__Inspect what = jail_view_question(survey->measures);
    if (survey->asks_supervisors)
        named_inspect_all(inspections, asked, &what, PATIENCE_MS);
    for (Entry *entry = entries; entry < end; entry++) {
        const Error *problem = &entry->unreadable;
        if (entry->view.record.config) {
            const Inspection *answer = inspections++;
            problem = answer->error.code ? &answer->error : NULL;
            jail_view_complete(&entry->view, answer->status, survey->measures && !problem);
        }
        survey->take(survey->owner, &entry->view, problem);
    }
}

int jail_survey(const Arguments *arguments, const JailSurvey *survey, Error *err) {
    Store *stores = NULL;
    size_t count = 0;
    if (label_filter_check(arguments, err) < 0 ||
        store_list(arguments->arena, &stores, &count, err) < 0)
        return -1;
    if (count)
        qsort(stores, count, sizeof *stores, compare_stores);
    for (size_t done = 0; done < count; done += BATCH)
        survey_batch(arguments, survey, stores + done, count - done < BATCH ? count - done : BATCH);
    return 0;
}
