#pragma once

// A policy in a directory or in etcd, as the commands read and change it.

#include <absl/functional/function_ref.h>

#include "fleet/confirmation.hpp"
#include "policy/part_set.hpp"

namespace rocegate::admin {

using fleet::Enforcement;
using fleet::Revision;
using fleet::Wait;
using Text = std::optional<std::string>;  // empty if there is none

/// A 32-bit hash of a claim, the same in every release.
using Fingerprint = std::uint32_t;

struct Change {
    /// What another writer may not have touched since the store read it. That always includes the
    /// parts that are written.
    enum class Guard : std::uint8_t { own_parts, claims, everything };

    std::string summary;
    Guard guard = Guard::everything;
    std::map<std::string, Text> parts;
    Text base;                        // only in etcd
    std::vector<Fingerprint> claims;  // those that it adds, for Guard::claims
    bool asks_for_reload = false;     // of a directory's gateways
    /// It is stored even if there is no room to record it.
    bool is_removal = false;
    bool is_by_member = false;  // or by an expiry
};

/// Each call throws InputError. A directory is locked from the first read until release().
class Store {
public:
    /// What commands keep beside the policy, each by a name.
    enum class Folder : std::uint8_t { history, texts, index };

    /// Takes a directory or a URL.
    static std::unique_ptr<Store> open(const std::string& name,
                                       const fleet::Credentials& credentials, bool to_write);

    virtual ~Store() = default;

    // parts() holds what these have read. The first three start it afresh, and read the base too.
    /// Without `needs_parts`, the parts may be left out if the base has no grants.
    virtual void read_all(bool needs_parts) = 0;
    /// Reads the parts that have changed since a mark(), unless there are more than `most`.
    virtual bool read_changed(std::int64_t mark, std::size_t most) = 0;
    /// Only checks that there is a base.
    virtual void read_none() = 0;
    /// Returns whether it differs from what parts() had.
    virtual bool read_part(const std::string& name) = 0;

    const policy::PartInputs& parts() const { return parts_; }
    /// Null if there is none, or it has not been read.
    const policy::PartInput* part(const std::string& name) const;
    virtual policy::Base base() = 0;
    /// As it is stored, after read_all().
    virtual Text base_text() const = 0;
    /// An empty set, whose messages name the files or the keys.
    virtual policy::PartSet no_parts() const = 0;
    /// The moment of the last read_all().
    virtual std::int64_t mark() const = 0;
    /// The policy's, at read_all() or later. It is 0 if etcd has no policy.
    virtual Revision revision() = 0;

    /// Stores and records a change. Returns its revision, or nothing if another writer came first.
    virtual std::optional<Revision> commit(const Change& change) = 0;
    /// Calls `attempt` until it returns true, which it does not when another writer came first.
    static void retry(absl::FunctionRef<bool()> attempt);
    virtual void release() {}

    /// Waits until every gateway has a revision, or with 0 the policy as it is now. It is refused
    /// if some gateway refuses `part`.
    virtual Enforcement await(Revision revision, const std::string& part, const Wait& wait) = 0;

    virtual Text load(Folder folder, const std::string& name) = 0;
    virtual void save(Folder folder, const std::string& name, const Text& text) = 0;
    /// The records of the history, by their revisions.
    virtual std::map<Revision, std::string> records() = 0;
    /// If another command is making the index, it waits for that and returns false. So only one of
    /// many reads all parts.
    virtual bool begin_indexing() { return true; }
    virtual void end_indexing() noexcept {}

    virtual bool is_directory() const = 0;
    /// What the user should know of a change that was stored.
    const std::vector<std::string>& warnings() const { return warnings_; }

protected:
    static const char* name_of(Folder folder);
    /// Returns whether that changes anything.
    bool set_part(const std::string& name, std::optional<policy::PartInput> input);
    void set_parts(policy::PartInputs parts) { parts_ = std::move(parts); }
    void warn(std::string warning) { warnings_.push_back(std::move(warning)); }

private:
    policy::PartInputs parts_;
    std::vector<std::string> warnings_;
};

/// Takes a file, a directory or a URL. Throws InputError, also if any part is refused.
std::shared_ptr<const policy::Policy> load_policy(const std::string& name,
                                                  const fleet::Credentials& credentials);

std::unique_ptr<Store> open_directory_store(const std::string& directory, bool to_write);
std::unique_ptr<Store> open_etcd_store(const fleet::Location& location);

}  // namespace rocegate::admin
