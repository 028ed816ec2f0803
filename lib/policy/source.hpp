#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "policy/part_set.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::policy {

/// Where a running gateway's policy comes from. One thread at a time may load.
class Source {
public:
    /// Puts a policy in force, or throws InputError.
    using Apply = std::function<void(std::shared_ptr<const Policy>)>;

    explicit Source(PartSet no_parts) : parts_(std::move(no_parts)) {}
    virtual ~Source() = default;

    /// To be called before the first load.
    void set_needs(SiteNeeds needs) { needs_ = std::move(needs); }

    /// Reads the policy afresh, and passes it on without the parts that are refused. Unless
    /// `is_forced`, a blank file replaces nothing. Throws InputError.
    virtual void load(const Apply& apply, bool is_forced) = 0;
    virtual void load_first(const Apply& apply) { load(apply, false); }
    /// Passes on the policy in force without the members that have expired. It reads nothing, so it
    /// works while etcd or the disk is away.
    void expire(const Apply& apply);
    /// Once after the first load: the policy with the parts that the last run had in force. It is
    /// null if there were none.
    std::shared_ptr<const Policy> take_former_policy() { return std::move(former_policy_); }
    /// What the last load() or expire() changed.
    const std::string& summary() const { return summary_; }

    // Any thread may call these.
    /// That of the policy in force. It is 0 for a file, and for a directory that no command has
    /// changed.
    virtual std::int64_t revision() const { return 0; }
    bool has_expired_members() const { return next_expiry_.load() <= now(); }
    std::vector<Refusal> refused_parts() const;
    /// Why the last good forms are not on the disk. Empty while all is well.
    virtual std::string save_error() const { return {}; }

protected:
    virtual WallTime now() const { return wall_now(); }
    /// Takes what an earlier run had in force. `has_content` says whether no file of its base was
    /// blank, and is called only if that matters.
    void restore(const PartTexts& parts, std::function<bool()> has_content);
    /// Throws InputError, and then remembers nothing of it.
    void put_in_force(Base base, const PartInputs& parts, const Apply& apply, bool is_forced);
    PartTexts parts_in_force() const { return parts_.texts(); }

private:
    void adopt(Base base, PartSet next, const Apply& apply);

    SiteNeeds needs_;
    std::function<bool()> has_content_;
    mutable std::mutex mutex_;  // for a change of `parts_`, and for other threads to read it
    PartSet parts_;
    std::optional<Base> base_;  // only while some member can expire
    std::size_t base_hash_ = 0;
    std::atomic<WallTime> next_expiry_{WallTime::max()};
    std::string summary_;
    bool is_restored_ = false;  // and nothing has been put in force since
    std::shared_ptr<const Policy> former_policy_;
};

}  // namespace rocegate::policy
