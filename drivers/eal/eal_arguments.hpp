#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocegate::drivers {

/// The user's own EAL arguments, read as the EAL will read them, so that the defaults can fill in
/// what they leave open. Options go by their long names, or by their letter if they have none.
class EalArguments {
public:
    explicit EalArguments(const std::vector<std::string>& arguments);

    bool has_any(std::initializer_list<std::string_view> names) const;
    std::vector<std::string> values(std::string_view name) const;
    std::optional<std::string> last(std::string_view name) const;
    /// As they were given, but for the options named.
    std::vector<std::string> all_but(std::initializer_list<std::string_view> names) const;

    /// The limit that they force on the width of vectors, if any.
    unsigned most_vector_bits() const;
    bool choose_cores() const;
    /// Whether they have an option that means nothing without hugepages.
    bool ask_for_hugepages() const;
    /// Whether other processes are to find this one's files.
    bool share_files() const;
    /// Whether they conflict with --in-memory, which leaves the hugepage mount alone.
    bool need_hugepage_files() const;

private:
    struct Option {
        std::string name;
        std::string value;
        std::vector<std::string> words;
    };
    std::vector<Option> options_;
};

}  // namespace rocegate::drivers
