#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace rocegate {

using Json = nlohmann::ordered_json;

/// One line. Names may come from files or command lines that are not UTF-8.
inline std::string to_line(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rocegate
