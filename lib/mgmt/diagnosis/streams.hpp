#pragma once

// The commands that write items until their client leaves.

#include "mgmt/connection.hpp"
#include "mgmt/event_log.hpp"

namespace rocegate::mgmt {

[[noreturn]] void stream_events(runtime::Gateway& gateway, EventLog& event_log, const Json& request,
                                Connection& client);

// These return once they have written the request's "count" of frames, or the client has sent
// another request.
Json stream_trace(runtime::Gateway& gateway, const Json& request, Connection& client);
Json stream_capture(runtime::Gateway& gateway, Json request, Connection& client);

}  // namespace rocegate::mgmt
