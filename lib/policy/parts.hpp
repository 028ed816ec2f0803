#pragma once

// A policy in parts: a base, and a part for each tenant (doc/tenants.md).

#include <map>
#include <memory>
#include <span>

#include "policy/grant.hpp"
#include "policy/policy.hpp"
#include "policy/toml_tables.hpp"

namespace rocegate::policy {

inline constexpr std::size_t kMaxParts = 65'536;
inline constexpr std::size_t kMaxPartNameBytes = 64;
inline constexpr std::size_t kMaxPartBytes = std::size_t{1} << 20U;

struct Base {
    Model model;
    std::vector<Grant> grants;
    /// The name of its own file or of its partitions.conf, if that is blank.
    std::optional<std::string> blank_file;
    std::size_t text_hash = 0;  // of both files
};

/// A part as it reads by itself, so that it need not be read again when others change. Its
/// endpoints count from 0, a partition may still have kNoPKey, and a quota that it does not set is
/// kUnlimited.
struct Part {
    struct Join {
        Reference partition;
        std::vector<EndpointId> limited;
    };

    std::string name;
    std::string place;
    Model model;
    Imports imports;
    std::vector<Join> joins;
    std::optional<double> rate;
    /// When each member that has not yet expired will do so, by its name.
    std::map<std::string, WallTime> expiries;
    WallTime next_expiry = WallTime::max();
    std::size_t text_hash = 0;         // it also changes when a member expires
    std::vector<std::string> expired;  // the members that are left out

    std::size_t endpoint_count() const { return model.endpoints.size() + imports.endpoints.size(); }
    /// Whether `member` may edit it: it has one partition, named after it, with every endpoint as a
    /// full member, or it has neither yet.
    bool is_of_members() const;
    bool has_ended() const { return !expired.empty() && endpoint_count() == 0; }
    bool borrows(EndpointId id) const { return id >= model.endpoints.size(); }
    const Reference& borrowed(EndpointId id) const {
        return imports.endpoints[id - model.endpoints.size()];
    }
    std::optional<WallTime> expiry_of(EndpointId id) const {
        const auto found = expiries.find(name_of(id));
        return found != expiries.end() ? std::optional(found->second) : std::nullopt;
    }
    const std::string& name_of(EndpointId id) const {
        return borrows(id) ? borrowed(id).name : model.endpoints[id].name;
    }
};

/// Each part's text, by its name.
using PartTexts = std::map<std::string, std::string>;

/// A part as it is stored.
struct PartInput {
    std::string text;
    /// A revision or a time. Of two new parts that conflict, the one that was written first wins.
    std::int64_t written = 0;
    std::string error;  // why it could not be read
};
using PartInputs = std::map<std::string, PartInput>;

/// Throws InputError unless the name is fit for a file and for a key in etcd.
void check_part_name(std::string_view name);

/// Makes the checks that need no base, and leaves out the members that have expired by `now`.
/// Throws InputError.
Part parse_part(const std::string& name, std::string_view text, const std::string& place,
                WallTime now = WallTime::min());

/// Whether a text has only a byte order mark, white space and comments. That is valid and cuts
/// everybody off, but it is far more often what a failed write has left.
bool is_blank(std::string_view text);

/// After this line, a blank policy or part means the same and no longer looks like an accident.
inline constexpr std::string_view kEmptyOnPurpose = "\nendpoint = []\n";

}  // namespace rocegate::policy
