#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "base/descriptor.hpp"

namespace rocegate {

/// Waits until a file or a directory is on the disk. Throws std::system_error.
inline void sync_path(const std::filesystem::path& path) {
    if (fsync(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open").get()) != 0)
        throw std::system_error(errno, std::generic_category(), path.string());
}

/// Gives a new file or folder another's mode, and its owner as far as that is allowed. Whoever
/// could use the other can then use this one, whatever the user and the umask of its maker.
inline void copy_access(const std::filesystem::path& from, const std::filesystem::path& to) {
    struct stat status {};
    if (stat(from.c_str(), &status) != 0) return;
    const Descriptor file(open(to.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC), "open");
    if (fchown(file.get(), status.st_uid, status.st_gid) != 0)
        std::ignore = fchown(file.get(), -1, status.st_gid);
    fchmod(file.get(), status.st_mode & (ACCESSPERMS | S_ISGID));
}

/// After a crash the file has its old text or its new. With `like`, it gets that file's access.
/// Throws std::system_error.
inline void replace_file(const std::filesystem::path& path, const std::filesystem::path& draft,
                         std::string_view text, const std::filesystem::path& like = {}) {
    if (!(std::ofstream(draft) << text << std::flush))
        throw std::system_error(errno, std::generic_category(), draft.string());
    if (!like.empty()) copy_access(like, draft);
    sync_path(draft);
    std::filesystem::rename(draft, path);
    sync_path(path.parent_path());
}

}  // namespace rocegate
