#pragma once

#include <functional>

#include "gen/report/result.hpp"

namespace rocegate::gen {

/// Writes a plan's handshakes and then its data to a file. Throws InputError.
Result write_capture(const Plan& plan, const Load& load, const std::string& path,
                     const std::function<bool()>& should_stop);

}  // namespace rocegate::gen
