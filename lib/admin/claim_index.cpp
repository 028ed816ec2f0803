#include "admin/claim_index.hpp"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "fleet/bundle.hpp"
#include "policy/claim.hpp"
#include "wire/crc32.hpp"

namespace rocegate::admin {

using policy::Claim;

namespace {

constexpr std::string_view kIndexHeader = "rocegate index 1 ";
/// A P_Key is its own fingerprint, and all others have this bit.
constexpr Fingerprint kHashed = 1U << 31U;

Fingerprint hash_of(std::uint64_t kind, std::uint64_t number, const wire::ScopedAddress& scope,
                    std::string_view name) {
    std::uint32_t crc = wire::crc32(0, scope.address.bytes());
    for (const std::uint64_t each : {kind, number, std::uint64_t{wire::number(scope.network)}})
        crc = wire::crc32(crc, wire::big_endian(each).bytes);
    return wire::crc32(crc, {reinterpret_cast<const std::uint8_t*>(name.data()), name.size()}) |
           kHashed;
}

Fingerprint fingerprint_of(const Claim& claim) {
    if (claim.kind == Claim::Kind::pkey) return static_cast<Fingerprint>(claim.number);
    return hash_of(2 * static_cast<std::uint64_t>(claim.kind) + (claim.is_shared ? 1 : 0),
                   claim.number, claim.scope, claim.name);
}

Fingerprint fingerprint_of(const wire::Prefix& prefix, wire::NetworkId network) {
    return hash_of(UINT64_MAX, prefix.length, {prefix.network().address, network}, "");
}

std::vector<Fingerprint> fingerprints_of(const policy::Part& part, bool with_shared) {
    std::vector<Fingerprint> all;
    visit_claims(part.model, &part, [&](const Claim& claim, const policy::Holder&, const auto&) {
        if (with_shared || !claim.is_shared) all.push_back(fingerprint_of(claim));
    });
    for (const policy::Endpoint& endpoint : part.model.endpoints) {
        for (const wire::Prefix& prefix : endpoint.addresses)
            all.push_back(fingerprint_of(prefix, endpoint.network));
    }
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
}

}  // namespace

std::vector<Fingerprint> exclusive_claims_of(const policy::Part& part) {
    return fingerprints_of(part, false);
}

ClaimIndex::ClaimIndex(const policy::PartSet& parts, std::int64_t mark) : mark_(mark) {
    for (const policy::PartSet::Entry& entry : parts.entries()) {
        if (!entry.stored->part) continue;
        for (const Fingerprint claim : fingerprints_of(*entry.stored->part, true))
            claims_.emplace_back(claim, names_.size());
        names_.push_back(entry.stored->name);
    }
}

/// The header and the mark, and then a line for each part, with its name and its fingerprints.
std::string ClaimIndex::encode() const {
    std::string text = fmt::format("{}{}", kIndexHeader, mark_);
    std::optional<std::uint32_t> last;
    for (const auto& [claim, part] : claims_) {
        if (std::exchange(last, part) != part) text += '\n' + names_[part];
        text += ' ' + std::to_string(claim);
    }
    return fleet::compress(text, 1);
}

ClaimIndex ClaimIndex::decode(const std::string& bytes) try {
    const std::string text = fleet::decompress(bytes, "the index");
    if (!text.starts_with(kIndexHeader)) return {};
    ClaimIndex index;
    for (const absl::string_view line :
         absl::StrSplit(absl::string_view(text).substr(kIndexHeader.size()), '\n')) {
        if (index.mark_ == 0) {
            if (!absl::SimpleAtoi(line, &index.mark_) || index.mark_ <= 0) return {};
            continue;
        }
        const auto words = absl::StrSplit(line, ' ');
        auto word = words.begin();
        for (index.names_.emplace_back(*word++); word != words.end(); ++word) {
            if (!absl::SimpleAtoi(*word,
                                  &index.claims_.emplace_back(0, index.names_.size() - 1).first))
                return {};
        }
    }
    return index;
} catch (const InputError&) {
    return {};
}

std::set<std::string> ClaimIndex::rivals_of(const policy::Part& part) const {
    absl::flat_hash_set<Fingerprint> wanted;
    visit_claims(part.model, &part, [&](Claim claim, const policy::Holder&, const auto&) {
        if (!claim.is_shared) wanted.insert(fingerprint_of(claim));
        claim.is_shared = !claim.is_shared;
        wanted.insert(fingerprint_of(claim));
    });
    for (const policy::Endpoint& endpoint : part.model.endpoints) {
        for (wire::Prefix prefix : endpoint.addresses) {
            const unsigned shortest = prefix.address.is_v4() ? 96 : 0;
            for (++prefix.length; prefix.length-- > shortest;)
                wanted.insert(fingerprint_of(prefix, endpoint.network));
        }
    }
    std::set<std::string> names;
    for (const auto& [claim, holder] : claims_) {
        if (wanted.contains(claim)) names.insert(names_[holder]);
    }
    return names;
}

void ClaimIndex::avoid_pkeys(policy::PKeyPool& pool) const {
    for (const auto& [claim, holder] : claims_) {
        if (claim < wire::PKey::kPartitionNumbers) pool.avoid(static_cast<std::uint16_t>(claim));
    }
}

}  // namespace rocegate::admin
