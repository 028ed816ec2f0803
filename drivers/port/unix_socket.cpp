#include "drivers/port/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace rocegate::drivers {

namespace {

std::filesystem::path choose_private_folder() {
    // Root may have no XDG_RUNTIME_DIR in one shell and another user's in the next.
    if (geteuid() == 0 && eaccess("/run", W_OK) == 0) return "/run/rocegate-memif";
    for (const char* variable : {"RUNTIME_DIRECTORY", "XDG_RUNTIME_DIR"}) {
        const char* folder = std::getenv(variable);
        if (folder != nullptr && *folder == '/' && eaccess(folder, W_OK) == 0)
            return std::filesystem::path(folder) / "rocegate-memif";
    }
    return fmt::format("/tmp/rocegate-memif-{}", geteuid());
}

}  // namespace

std::filesystem::path private_folder() {
    std::filesystem::path folder = choose_private_folder();
    struct stat about {};
    if (lstat(folder.c_str(), &about) == 0 &&
        (!S_ISDIR(about.st_mode) || about.st_uid != geteuid() ||
         (about.st_mode & (S_IRWXG | S_IRWXO)) != 0)) {
        throw InputError("{} is not a folder of this user's alone; remove it, or give socket=PATH",
                         folder.string());
    }
    return folder;
}

void make_private_folder() {
    const std::filesystem::path folder = choose_private_folder();
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST)
        throw std::system_error(errno, std::generic_category(), folder.string());
    private_folder();  // another user may have been quicker
}

void remove_stale_socket(const std::filesystem::path& path) {
    sockaddr_un address{AF_UNIX};
    std::error_code absent;
    if (path.native().size() >= sizeof address.sun_path || !is_socket(path, absent)) return;
    path.native().copy(address.sun_path, sizeof address.sun_path);
    // A listener refuses a datagram socket with EPROTOTYPE, and never hears of it.
    const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "a socket");
    if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
        errno == ECONNREFUSED)
        unlink(path.c_str());
}

}  // namespace rocegate::drivers
