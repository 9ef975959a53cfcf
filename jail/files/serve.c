#include "jail/files/serve.h"

#include "jail/files/tool.h"

#include <errno.h>
#include <signal.h>

static const struct {
    int number;
    char code[20];
} codes[] = {
    {ENOENT, "file_not_found"},
    {EACCES, "permission_denied"},
    {EPERM, "permission_denied"},
    {EROFS, "permission_denied"},
    {EISDIR, "is_directory"},
    {ENOTDIR, "not_a_directory"},
    {ENXIO, "not_a_file"},
    {ENAMETOOLONG, "invalid_path"},
    {ELOOP, "invalid_path"},
    {EEXIST, "already_exists"},
    {ENOSPC, "no_space"},
    {EDQUOT, "no_space"},
    {EFBIG, "too_large"},
    {EBUSY, "busy"},
    {ETIME, "timeout"},
    {CODE_INVALID_PATH, "invalid_path"},
    {CODE_INVALID_ARGUMENT, "invalid_argument"},
    {CODE_INVALID_PATTERN, "invalid_pattern"},
    {CODE_TOO_COMPLEX, "pattern_too_complex"},
    {CODE_NO_MATCH, "no_match"},
    {CODE_NOT_UNIQUE, "not_unique"},
};

const char *tool_error_code(int number) {
    for (size_t i = 0; i < COUNT(codes); i++)
        if (codes[i].number == number)
            return codes[i].code;
    return "io_error";
}

static int dispatch(Tool *tool, Error *err) {
    switch (tool->request->tool) {
    case STOCKADE__TOOL__TOOL_READ:
        return tool_read(tool, err);
    case STOCKADE__TOOL__TOOL_WRITE:
        return tool_write(tool, err);
    case STOCKADE__TOOL__TOOL_EDIT:
        return tool_edit(tool, err);
    case STOCKADE__TOOL__TOOL_LS:
        return tool_ls(tool, err);
    case STOCKADE__TOOL__TOOL_STAT:
        return tool_stat(tool, err);
    case STOCKADE__TOOL__TOOL_MKDIR:
        return tool_mkdir(tool, err);
    case STOCKADE__TOOL__TOOL_RM:
        return tool_rm(tool, err);
    case STOCKADE__TOOL__TOOL_GLOB:
        return tool_glob(tool, err);
    case STOCKADE__TOOL__TOOL_GREP:
        return tool_grep(tool, err);
    default:
        return fail(err, CODE_INVALID_ARGUMENT, "the jail does not know this tool");
    }
}

static Stockade__FileRequest *receive_request(Arena *arena, int channel) {
    AUTO_BUFFER Buffer payload = {0};
    if (channel_receive(channel, &payload, UINT32_MAX) != FRAME_MESSAGE)
        return NULL;
    return channel_unpack(arena, &stockade__file_request__descriptor, &payload);
}

int files_serve(const Plan *plan, int channel) {
    AUTO_ARENA Arena arena = {0};
    Error err;
    // Both become errors, so that the tool can tidy up.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    Tool tool = {.arena = &arena,
                 .rules = plan->guards.rules,
                 .guards = &plan->guards,
                 .workspace = plan->config->mounts[ROLE_WORKSPACE].dst,
                 .channel = channel,
                 .request = receive_request(&arena, channel),
                 .reply = STOCKADE__FILE_REPLY__INIT};
    if (!tool.request)
        return 1;
    if (dispatch(&tool, &err) < 0) {
        tool.reply.error = arena_strdup(&arena, tool_error_code(err.code));
        tool.reply.message = err.text;
    }
    return channel_send_message(channel, &tool.reply.base) < 0;
}
