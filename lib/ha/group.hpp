#pragma once

#include <map>

#include "ha/problems.hpp"
#include "ha/status.hpp"

namespace rocegate::ha {

/// A gateway's membership of its group, as the operator sees it.
class Group {
public:
    /// Takes the name of an event, and a line about it.
    using Report = std::function<void(std::string_view, const std::string&)>;

    Group(const Attachment& gateway, const Credentials& credentials, bool has_saved_state);

    /// Returns once the gateway has drained or resumed, and any successor has taken over.
    void set_drained(bool is_drained);

    GroupStatus status() const;

    /// Logs and reports what has changed. To be called several times a second, by one thread.
    void watch(const Report& report);

private:
    Problems problems_in(const Member::View& view, const NodeReport& node) const;

    Attachment gateway_;
    const Credentials& credentials_;
    std::shared_ptr<const policy::Policy> digested_;
    std::atomic<std::uint64_t> policy_digest_;
    Member member_;
    std::optional<State> reported_state_;
    std::map<std::string, Time> reported_problems_;
};

}  // namespace rocegate::ha
