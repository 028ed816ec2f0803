#include "app/cni/subprocess.hpp"

#include <absl/strings/str_split.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>

#include "base/descriptor.hpp"

namespace rocegate::cni {

namespace {

/// Unlike a pipe, it cannot fill up while this process waits.
Descriptor memory_file(std::string_view text = {}) {
    Descriptor file(memfd_create("stream", MFD_CLOEXEC), "memfd_create");
    if (!text.empty() && pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text))
        throw std::system_error(errno, std::generic_category(), "pwrite");
    return file;
}

std::string text_of(const Descriptor& file) {
    std::string text(lseek(file.get(), 0, SEEK_END), '\0');
    if (pread(file.get(), text.data(), text.size(), 0) != std::ssize(text))
        throw std::system_error(errno, std::generic_category(), "pread");
    return text;
}

}  // namespace

std::optional<std::string> find_program(const std::string& name, const std::string& directories) {
    for (const std::string& directory :
         std::vector<std::string>(absl::StrSplit(directories, ':', absl::SkipEmpty()))) {
        const auto path = std::filesystem::path(directory) / name;
        if (access(path.c_str(), X_OK) == 0 && is_regular_file(path)) return path;
    }
    return std::nullopt;
}

Outcome run_program(std::vector<std::string> words, std::string_view input) {
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    const std::array streams{memory_file(input), memory_file(), memory_file()};

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int number = 0; number < std::ssize(streams); ++number)
        posix_spawn_file_actions_adddup2(&actions, streams[number].get(), number);
    pid_t child = 0;
    const int error =
        posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);

    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "waitpid");
    }
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
            text_of(streams[STDOUT_FILENO]), text_of(streams[STDERR_FILENO])};
}

}  // namespace rocegate::cni
