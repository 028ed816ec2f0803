#pragma once

// What several commands take.

#include <CLI/CLI.hpp>

#include "app/commands.hpp"

namespace rocegate::app {

inline constexpr double kLongestDuration = 1e9;

/// CLI11's own range check lets "nan" through, and shows its bounds with six decimals.
CLI::Validator between(double least, double most);

void add_json_flag(CLI::App& command, bool& json);
void add_port_options(CLI::App& command, drivers::PortOptions& ports, drivers::EalOptions& eal);
void add_tls_options(CLI::App& command, fleet::Tls& tls);

}  // namespace rocegate::app
