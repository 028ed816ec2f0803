#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cerrno>
#include <cstring>

#include "app/commands.hpp"

int main(int argc, char** argv) {
    using namespace rocegate::app;
    try {
        spdlog::set_default_logger(spdlog::stderr_logger_mt("rocegate"));
        spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
        const int status = dispatch({argv + 1, argv + argc});
        if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
        static_cast<void>(
            std::fprintf(stderr, "rocegate: cannot write the result: %s\n", std::strerror(errno)));
    } catch (const std::exception& error) {
        static_cast<void>(std::fflush(stdout));
        static_cast<void>(std::fprintf(stderr, "rocegate: %s\n", error.what()));
    }
    return kBadInput;
}
