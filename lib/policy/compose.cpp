#include "policy/compose.hpp"

#include <algorithm>

namespace rocegate::policy {

namespace {

/// Appends parts to a base's model.
class Composer {
public:
    explicit Composer(Base& base) : grants_(base.grants), whole_(base.model) {
        for (const Grant& grant : grants_) {
            for (const std::string& name : grant.vteps) vteps_[name] = kNoEndpoint;
        }
        for (EndpointId id = 0; id < whole_.endpoints.size() && !grants_.empty(); ++id) {
            if (whole_.endpoints[id].is_lendable) lendable_[whole_.endpoints[id].name] = id;
            if (const auto vtep = vteps_.find(whole_.endpoints[id].name); vtep != vteps_.end())
                vtep->second = id;
        }
        for (std::size_t i = 0; i < whole_.partitions.size(); ++i)
            partitions_.try_emplace(whole_.partitions[i].name, i);
    }

    void append(const Part& part) {
        const Grant& grant = *find_grant(grants_, part.name);
        const auto first = static_cast<EndpointId>(whole_.endpoints.size());
        append_networks(part, first);
        for (const Endpoint& endpoint : part.model.endpoints) append(endpoint);
        const auto id_in_whole = [&](EndpointId id) {
            return part.borrows(id) ? lendable_.at(part.borrowed(id).name) : first + id;
        };
        for (const Reference& loan : part.imports.endpoints)
            whole_.endpoints[lendable_.at(loan.name)].borrower =
                static_cast<PartId>(whole_.parts.size());
        for (const Partition& partition : part.model.partitions) {
            std::vector<Member>& members = whole_.partitions.emplace_back(partition).members;
            for (Member& member : members) member.endpoint = id_in_whole(member.endpoint);
            std::ranges::sort(members, {}, &Member::endpoint);
        }
        for (const Part::Join& join : part.joins) {
            for (const EndpointId id : join.limited)
                add_limited(whole_.partitions[partitions_.at(join.partition.name)],
                            id_in_whole(id));
        }
        std::ranges::copy(part.model.warnings, std::back_inserter(whole_.warnings));
        whole_.parts.push_back({part.name, grant.quota, capped_rate(part, grant)});
    }

private:
    /// A rate above the grant's is no reason to refuse the part, so an operator can lower the cap.
    std::optional<double> capped_rate(const Part& part, const Grant& grant) {
        if (!part.rate || !grant.rate) return part.rate ? part.rate : grant.rate;
        if (*part.rate <= *grant.rate) return part.rate;
        whole_.warnings.push_back(part.place + ": its rate is capped by the grant at " +
                                  grant.place);
        return grant.rate;
    }

    void add_limited(Partition& partition, EndpointId id) const {
        const auto place = std::ranges::lower_bound(partition.members, id, {}, &Member::endpoint);
        if (place != partition.members.end() && place->endpoint == id) {
            if (place->membership == kNone) *place = {id, kLimited, true};
        } else if (partition.everyone == kNone || whole_.endpoints[id].part != kInBase) {
            // An entry would replace what a lent endpoint has through OpenSM's ALL.
            partition.members.insert(place, {id, kLimited, true});
        }
    }

    void append_networks(const Part& part, EndpointId first_endpoint) {
        const std::size_t first = whole_.networks.size();
        for (const Network& network : part.model.networks) {
            for (EndpointId& vtep : whole_.networks.emplace_back(network).vteps)
                vtep += first_endpoint;
        }
        for (const auto& [index, wanted] : part.imports.vteps) {
            auto& vteps = whole_.networks[first + index].vteps;
            const EndpointId vtep = vteps_.at(wanted.name);
            vteps.insert(std::ranges::upper_bound(vteps, vtep), vtep);
        }
    }

    void append(const Endpoint& given) {
        Endpoint& endpoint = whole_.endpoints.emplace_back(given);
        endpoint.part = static_cast<PartId>(whole_.parts.size());
        for (const auto field : {&Quota::qps, &Quota::half_open, &Quota::cm_rate})
            endpoint.quota.*field = std::min(endpoint.quota.*field, whole_.endpoint_quota.*field);
        // A part's MAC need only be its own within one network, so it earns no GUID.
        if (std::exchange(endpoint.has_derived_guids, false)) endpoint.guids.clear();
    }

    const std::vector<Grant>& grants_;
    Model& whole_;
    absl::flat_hash_map<std::string_view, EndpointId> vteps_;
    absl::flat_hash_map<std::string, EndpointId> lendable_;
    absl::flat_hash_map<std::string, std::size_t> partitions_;
};

}  // namespace

std::shared_ptr<const Policy> compose(Base base, std::span<const Part* const> parts) {
    std::size_t endpoints = base.model.endpoints.size();
    std::size_t partitions = base.model.partitions.size();
    TextHashes hashes{base.text_hash};
    for (const Part* part : parts) {
        hashes.parts.push_back(part->text_hash);
        endpoints += part->model.endpoints.size();
        partitions += part->model.partitions.size();
    }
    base.model.endpoints.reserve(endpoints);
    base.model.partitions.reserve(partitions);
    Composer composer(base);
    for (const Part* part : parts) composer.append(*part);
    return std::make_shared<const Policy>(std::move(base.model), std::move(hashes));
}

}  // namespace rocegate::policy
