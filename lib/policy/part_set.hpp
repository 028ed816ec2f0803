#pragma once

#include "policy/parts.hpp"
#include "policy/pkey_pool.hpp"
#include "policy/refusal.hpp"
#include "policy/site_needs.hpp"

namespace rocegate::policy {

/// The parts in force. One whose text is refused keeps its last good form, and harms no other.
class PartSet {
public:
    /// A text and what it reads as. Sets share it, so each text is parsed once.
    struct Form {
        std::string name;
        std::string text;
        std::string assigned;  // the tables with the P_Keys that a set has chosen for it
        std::optional<Part> part;
        std::string error;     // if there is no part
        bool has_text = true;  // false if it could not be fetched
    };
    using FormPointer = std::shared_ptr<const Form>;

    struct Entry {
        FormPointer stored;
        FormPointer in_force;  // null if none is
        std::int64_t written = 0;
    };

    struct Conditions {
        SiteNeeds needs;
        bool is_forced = false;  // without it, a blank text replaces none
        WallTime now = wall_now();
    };

    /// In messages, a part is `prefix`, its name and `suffix`.
    PartSet(std::string prefix, std::string suffix)
        : prefix_(std::move(prefix)), suffix_(std::move(suffix)) {}

    /// Takes what texts() gave in an earlier run as the last good forms.
    void restore(const PartTexts& texts);

    /// The set that follows this one, once the base and the stored parts are these. A part that is
    /// in force wins any conflict with a new text.
    PartSet after(const Base& base, const PartInputs& inputs, const Conditions& conditions) const;
    PartSet after(const Base& base, const PartInputs& inputs) const {
        return after(base, inputs, Conditions());
    }
    /// The same, when only time has passed.
    PartSet later(const Base& base, const Conditions& conditions) const {
        return settled(base, entries_, conditions);
    }
    /// The next time at which later() would differ.
    WallTime next_expiry() const;

    /// The base must be the one that after() had. Throws InputError if that is bad.
    std::shared_ptr<const Policy> compose(Base base) const;

    std::string place_of(const std::string& name) const { return prefix_ + name + suffix_; }
    PartTexts texts() const;
    /// Sorted by name.
    const std::vector<Entry>& entries() const { return entries_; }
    /// Null if no form of it is.
    const Part* in_force(const std::string& name) const;
    /// The base must outlive the result.
    PKeyPool pkey_pool(const Base& base) const;
    /// Null if there is no such part.
    const Entry* find(const std::string& name) const;
    /// Sorted by name.
    const std::vector<Refusal>& refusals() const { return refusals_; }
    /// Null if the part is not refused.
    const Refusal* refusal_of(const std::string& name) const;
    /// Throws InputError if any part is refused.
    void require_all() const;

private:
    FormPointer read(Form form, WallTime now) const;
    /// Returns whether it has changed the form in force.
    bool follow_members(Entry& entry, WallTime now) const;
    void drop_expired(Entry& entry, WallTime now) const;
    /// The stored forms, with a P_Key for each partition that can have one.
    std::vector<FormPointer> with_pkeys(const Base& base, const std::vector<Entry>& entries,
                                        WallTime now) const;
    PartSet settled_once(const Base& base, std::vector<Entry> entries,
                         const Conditions& conditions) const;
    PartSet settled(const Base& base, std::vector<Entry> entries,
                    const Conditions& conditions) const;

    std::string prefix_;
    std::string suffix_;
    std::vector<Entry> entries_;
    std::vector<Refusal> refusals_;
};

}  // namespace rocegate::policy
