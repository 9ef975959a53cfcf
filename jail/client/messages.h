// Building the client protocol's requests, and what its replies mean.
#pragma once

#include "jail/wire/protocol.h"
#include "jail/wire/result.h"

// Short for protobuf-c's names of the `body` cases.
#define BODY(name) STOCKADE__CLIENT_REQUEST__BODY_##name
#define REPLY(name) STOCKADE__CLIENT_REPLY__BODY_##name

// A request whose `member` is `value`, as in REQUEST(KILL, kill, &kill).
#define REQUEST(name, member, value)                                                               \
    ((Stockade__ClientRequest){.base =                                                             \
                                   PROTOBUF_C_MESSAGE_INIT(&stockade__client_request__descriptor), \
                               .body_case = BODY(name),                                            \
                               .member = (value)})
// For the requests that have no fields.
extern const Stockade__Empty empty_message;
#define EMPTY_REQUEST(name, member) REQUEST(name, member, (Stockade__Empty *)&empty_message)

// A direct Exec that points into its arguments. `environment`, which ends with NULL, is what the
// config's pass_env picks from.
Stockade__Exec exec_from_command(const Command *command, Stockade__Stream stdio[3],
                                 char **environment, mode_t umask);

// Whether `reply` can answer `request`, and whether it is the last one to do so.
bool reply_fits(const Stockade__ClientRequest *request, const Stockade__ClientReply *reply);
bool reply_is_last(const Stockade__ClientRequest *request, const Stockade__ClientReply *reply);
// Whether the request is idempotent, and so may be sent again even if it may have taken effect.
bool request_is_repeatable(const Stockade__ClientRequest *request);

// Turns a failure into an error. Its code is ECONNRESET if the jail is stopping, and ENOSTR if the
// process lacks the stream.
void failure_to_error(const Stockade__Failure *failure, Error *err);
