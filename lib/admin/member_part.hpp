#pragma once

#include <set>

#include "admin/new_members.hpp"
#include "admin/store.hpp"

namespace rocegate::admin {

/// A part that has one partition, named after the tenant, with every member full.
class MemberPart {
public:
    /// `stored` is null if the part has yet to begin. Throws Refused if it has another form.
    MemberPart(std::string tenant, const policy::PartInput* stored, const std::string& place);

    /// With those that have expired.
    const std::set<std::string>& members() const { return members_; }
    bool has_pkey() const { return has_pkey_; }
    void set_pkey(std::uint16_t number);

    /// A member that is there already loses its former settings. `base` tells a lent one's network.
    void add(const NewMembers& added, const policy::Base& base);
    void remove(const std::vector<std::string>& names);

    /// Empty once the last member has gone, unless the part has settings of its own.
    Text text();

private:
    toml::table& partition();
    const toml::table* own_endpoint(const std::string& name) const;

    std::string tenant_;
    toml::table document_;
    std::set<std::string> members_;
    bool has_pkey_ = false;
};

}  // namespace rocegate::admin
