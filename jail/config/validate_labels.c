// Checks a config's labels, and puts them in one form: each key once, with a value, sorted. So two
// configs that give the same labels in another order compare equal.
#include "jail/config/validate.h"

#include "jail/base/utf8.h"

#include <errno.h>
#include <string.h>

enum { MAX_LABELS = 256 };

static int check_label(const Config *config, const Stockade__Label *label, Error *err) {
    if (!label->key || !label->key[0] || strchr(label->key, '='))
        return config_fail(config, label, err, "a label needs a key, which cannot hold \"=\"");
    if (!utf8_valid(label->key, strlen(label->key)) ||
        (label->value && !utf8_valid(label->value, strlen(label->value))))
        return config_fail(config, label, err, "a label's key and value must be UTF-8");
    return 0;
}

int validate_labels(Config *config, Error *err) {
    Stockade__Config *message = config->message;
    Stockade__Label **sorted = NULL;
    size_t count = 0;
    for (size_t i = 0; i < message->n_label; i++) {
        Stockade__Label *label = message->label[i];
        if (check_label(config, label, err) < 0)
            return -1;
        if (!label->value)
            label->value = "";
        size_t at = 0;
        while (at < count && strcmp(sorted[at]->key, label->key) < 0)
            at++;
        if (at == count || strcmp(sorted[at]->key, label->key) != 0) {
            if (count == MAX_LABELS)
                return config_fail(config, label, err, "a jail has at most %d labels", MAX_LABELS);
            ARENA_PUSH(config->document.arena, sorted, count, label);
            memmove(sorted + at + 1, sorted + at, (count - 1 - at) * sizeof(Stockade__Label *));
        }
        sorted[at] = label;
    }
    message->label = sorted;
    message->n_label = count;
    return 0;
}
