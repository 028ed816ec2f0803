#pragma once

#include "app/commands.hpp"
#include "base/json.hpp"

namespace rocegate::app {

Json request_for(std::string_view command, const RemoteOptions& options);

}  // namespace rocegate::app
