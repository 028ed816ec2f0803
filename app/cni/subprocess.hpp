#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rocegate::cni {

struct Outcome {
    int status = 0;  // as a shell gives it, so over 128 after a signal
    std::string output;
    std::string log;
};

/// Looks in each directory of a list such as PATH.
std::optional<std::string> find_program(const std::string& name, const std::string& directories);

/// Runs a program with this process's environment. Throws std::system_error.
Outcome run_program(std::vector<std::string> words, std::string_view input = {});

}  // namespace rocegate::cni
