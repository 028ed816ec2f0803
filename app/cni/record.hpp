#pragma once

#include <filesystem>
#include <optional>

#include "app/cni/attachment.hpp"
#include "base/descriptor.hpp"

namespace rocegate::cni {

/// The file that remembers an attachment, because a DEL may come without the namespace and without
/// CNI_ARGS. Only one process at a time has it, together with the programs that it starts.
class Record {
public:
    /// Waits for its turn.
    explicit Record(const std::string& network);

    std::optional<Attachment> load() const;
    void store(const Attachment& attachment) const;
    void erase() const;
    const std::filesystem::path& path() const { return path_; }

private:
    Descriptor lock_;
    std::filesystem::path path_;
    std::filesystem::path draft_;
};

}  // namespace rocegate::cni
