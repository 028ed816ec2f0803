#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "drivers/eal/cpu_set.hpp"

namespace rocegate::drivers {

inline constexpr int kAnyNode = -1;

/// Whose rights count.
struct Account {
    std::string name;
    unsigned uid = 0;
    std::vector<unsigned> groups;
};

/// The machine as sysfs and procfs show it. It only reads, and takes every path from one root, so
/// a test can give it a tree of its own. What is absent reads as empty.
class Host {
public:
    explicit Host(std::filesystem::path root = "/");

    /// The place of an absolute path beneath the root.
    std::filesystem::path locate(const std::filesystem::path& path) const;
    bool has(const std::filesystem::path& path) const;
    /// A file's text, without the white space around it.
    std::string read(const std::filesystem::path& path) const;
    /// In decimal, or in hexadecimal after "0x".
    std::optional<std::int64_t> number(const std::filesystem::path& path) const;
    /// The words that follow `label` on the line that begins with it.
    std::vector<std::string> words(const std::filesystem::path& path,
                                   const std::string& label) const;
    /// The last component of a symbolic link's target.
    std::string link(const std::filesystem::path& path) const;
    /// The names in a directory, sorted.
    std::vector<std::string> list(const std::filesystem::path& path) const;

    CpuSet allowed_cpus() const;
    CpuSet online_cpus() const;
    CpuSet isolated_cpus() const;
    CpuSet cpus_of_node(int node) const;
    /// The hardware threads of the cores that these are on.
    CpuSet whole_cores(const CpuSet& cpus) const;
    int node_of_device(const std::filesystem::path& device) const;

    /// The directory that has a folder for each size of hugepage.
    static std::filesystem::path hugepages_of(int node);
    std::uint64_t free_hugepage_bytes(int node) const;

    /// This process's, unless another has been set.
    const Account& account() const { return account_; }
    void set_account(Account account) { account_ = std::move(account); }
    /// Whether a file's mode gives the account all of R_OK, W_OK and X_OK that are in `rights`.
    bool permits(const std::filesystem::path& path, unsigned rights) const;
    bool has_capability(unsigned capability) const;

private:
    CpuSet cpu_list(const std::filesystem::path& path) const;

    std::filesystem::path root_;
    Account account_;
};

}  // namespace rocegate::drivers
