#include "cli/nsjail/refusals.h"

#include "jail/config/text/field.h"

#include <fnmatch.h>
#include <string.h>

static const struct {
    char fields[52]; // a pattern
    char reason[100];
} refused[] = {
    {"daemon", "for a jail in the background, use `stockade start`"},
    {"no_pivotroot", "the host's root is always detached"},
    {"@(keep_caps|cap)", "a jail never keeps a capability"},
    {"disable_no_new_privs", "no_new_privs is always on"},
    {"clone_new@(user|ns|pid|ipc|uts|cgroup)", "a jail always has this namespace"},
    {"clone_newtime", "a jail has no time namespace"},
    {"use_core_scheduling", "stockade does not set up core scheduling"},
    {"seccomp_*", "stockade takes no Kafel policy and always applies its own seccomp filter"},
    {"cgroup_net_cls_*", "stockade does not use cgroup v1"},
    {"cgroup_*_@(mount|parent)", "stockade does not use cgroup v1; see cgroupv2_mount"},
    {"@(macvlan_*|iface_own|user_net|traffic_rule)",
     "the network is the host's or none; for a filtered one, use `stockade run --allow`"},
};

const char *refusal_of(const char *field) {
    for (size_t i = 0; i < COUNT(refused); i++)
        if (fnmatch(refused[i].fields, field, FNM_EXTMATCH) == 0)
            return refused[i].reason;
    return NULL;
}

static bool is_default(const Field *field, const void *value) {
    static const uint64_t zero = 0;
    if (field_is_repeated(field) || field_is_message(field))
        return false;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return strcmp(*(char *const *)value, field->default_value ? field->default_value : "") == 0;
    return !memcmp(value, field->default_value ? field->default_value : &zero, field_size(field));
}

static int check_field(const Request *request, const Field *field, Error *err) {
    if (!field_count(&request->message->base, field))
        return 0;
    const void *value = field_value(&request->message->base, field, 0);
    const char *reason = is_default(field, value) ? NULL : refusal_of(field->name);
    if (!reason)
        return 0;
    if (field_is_message(field))
        value = *(void *const *)value;
    const TextSource *source = text_source_of(&request->document, value);
    if (source && source->generated)
        return fail(err, ENOTSUP, "%s is not supported: %s", source->name, reason);
    return request_fail(
        request, value, err, "%s%s is not supported: %s", field->name,
        field->type == PROTOBUF_C_TYPE_BOOL && field->default_value ? ": false" : "", reason);
}

int refusals_check(const Request *request, Error *err) {
    const Nsjail__Config *message = request->message;
    if (message->mode != NSJAIL__MODE__ONCE)
        return request_fail(
            request, &message->mode, err, "mode %s is not supported, only ONCE (--mode o)",
            protobuf_c_enum_descriptor_get_value(&nsjail__mode__descriptor, message->mode)->name);
    for (size_t i = 0; i < nsjail__config__descriptor.n_fields; i++)
        if (check_field(request, &nsjail__config__descriptor.fields[i], err) < 0)
            return -1;
    return 0;
}
