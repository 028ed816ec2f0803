#pragma once

#include "policy/model.hpp"
#include "policy/toml_value.hpp"

namespace rocegate::policy {

/// What a base lets some parts use. Whatever it does not list, they may not use.
struct Grant {
    class Numbers {
    public:
        using Range = std::pair<std::uint64_t, std::uint64_t>;  // the first and the last

        void add(const Range& range) { ranges_.push_back(range); }
        bool contains(std::uint64_t number) const;
        const auto& ranges() const { return ranges_; }

    private:
        std::vector<Range> ranges_;
    };
    using Names = std::vector<std::string>;

    bool is_for(const std::string& part) const;
    bool lends(const std::string& endpoint) const;
    bool covers(const wire::Prefix& prefix) const;

    std::string place;
    Names parts;  // patterns as in the shell; empty for all parts
    std::vector<wire::Prefix> addresses;
    Names ports;
    Numbers vlans;
    Numbers vnis;
    Numbers pkeys;
    Numbers guids;
    // These are names in the base.
    Names networks;
    Names vteps;
    Names hosts;
    Names join;
    Quota quota;  // for all the endpoints of one part together
    std::optional<double> rate;
    Names endpoints;  // patterns for those of the base that it lends
};

/// Throws InputError.
std::vector<Grant> read_grants(const TomlValue& root);

/// The first that is for this part, or null.
const Grant* find_grant(const std::vector<Grant>& grants, const std::string& part);

/// Sets the model's `granted_` members, with the VNIs sorted and not overlapping, and marks the
/// endpoints that can be lent. Throws InputError.
void add_granted(const std::vector<Grant>& grants, Model& model);

}  // namespace rocegate::policy
