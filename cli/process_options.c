#include "cli/process_options.h"

#include "cli/name_options.h"
#include "cli/print.h"

#include <errno.h>
#include <string.h>

int process_options_store(const Arguments *arguments, Store *store, Error *err) {
    Record record;
    if (name_options_store(arguments, store, err) < 0)
        return -1;
    // A jail whose record is damaged may still be running.
    return record_read(store, &record, err) < 0 && err->code == ENOENT ? -1 : 0;
}

int process_options_id(const Arguments *arguments, uint32_t *id, Error *err) {
    const char *text = arguments->operands.items[1];
    unsigned long long number = text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
    if (!number || number > UINT32_MAX)
        return fail(err, EINVAL, "\"%s\" is not a process's id; `stockade ps` lists them", text);
    *id = (uint32_t)number;
    return 0;
}

int process_options_run(const Arguments *arguments, const Stockade__ClientRequest *request,
                        Error *err) {
    Store store;
    if (process_options_store(arguments, &store, err) < 0 ||
        named_ask(&store, NULL, request, NULL, NULL, err) < 0)
        return -1;
    if (!option_value(arguments, "json"))
        return 0;
    return print_json(json_pack("{so sn}", "name", json_text(store.name), "error"), err);
}
