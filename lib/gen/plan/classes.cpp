#include "gen/plan/classes.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::gen {

wire::Path marked(wire::Path path, const TrafficClass& traffic_class) {
    path.traffic_class = static_cast<std::uint8_t>(traffic_class.dscp << 2U | traffic_class.ecn);
    if (traffic_class.pcp != 0) {
        if (path.link.tag_count == 0) path.link.add_tag(0);
        path.link.tags[0].set(path.link.tags[0].get() | unsigned{traffic_class.pcp} << 13U);
    }
    return path;
}

ClassChooser::ClassChooser(const Profile& profile, const std::vector<std::string>& ports) {
    for (const FrameClass kind : {kData, kAck, kCnp}) {
        const std::string start(kClassOptionPrefixes.at(kind));
        const Marking& marking = profile.markings.at(kind);
        add({start + "dscp", kind, &TrafficClass::dscp}, marking.dscp, ports);
        add({start + "pcp", kind, &TrafficClass::pcp}, marking.pcp, ports);
        add({start + "ecn", kind, &TrafficClass::ecn}, marking.ecn, ports);
    }
}

void ClassChooser::add(const List& blank, const std::vector<ClassRule>& rules,
                       const std::vector<std::string>& ports) {
    for (const ClassRule& rule : rules) {
        auto list = std::ranges::find_if(lists_, [&](const List& each) {
            return each.option == blank.option && each.sender == rule.sender;
        });
        if (list == lists_.end()) list = lists_.insert(list, blank);
        list->sender = rule.sender;
        list->values.insert(list->values.end(), rule.values.begin(), rule.values.end());
        if (rule.sender.empty()) continue;
        if (const auto port = std::ranges::find(ports, rule.sender); port != ports.end()) {
            list->port = static_cast<std::uint8_t>(port - ports.begin());
            continue;
        }
        list->prefix = wire::Prefix::parse(rule.sender);
        if (!list->prefix)
            throw InputError("{}: {} is neither a port nor an address{}", blank.option,
                             quote(rule.sender),
                             suggestion(rule.sender, {ports.begin(), ports.end()}));
    }
}

/// The longest prefix wins, then the port, and then the list that names no sender.
ClassChooser::List* ClassChooser::find(FrameClass kind, std::uint8_t TrafficClass::*field,
                                       const wire::IpAddress& sender, std::uint8_t port) {
    const auto rank = [](const List& list) {
        if (list.prefix) return list.prefix->length + 2;
        return list.port ? 1U : 0U;
    };
    List* best = nullptr;
    for (List& list : lists_) {
        if (list.kind == kind && list.field == field && list.port.value_or(port) == port &&
            (!list.prefix || list.prefix->contains(sender)) &&
            (best == nullptr || rank(list) > rank(*best)))
            best = &list;
    }
    return best;
}

QpClasses ClassChooser::next(const wire::IpAddress& sender, std::uint8_t port,
                             TrafficClass otherwise) {
    QpClasses classes;
    for (const FrameClass kind : {kData, kAck, kCnp}) {
        classes.at(kind) = kind == kData ? otherwise : classes[kData];
        for (const auto field : {&TrafficClass::dscp, &TrafficClass::pcp, &TrafficClass::ecn}) {
            List* list = find(kind, field, sender, port);
            if (list == nullptr) continue;
            classes.at(kind).*field = list->values[list->next++ % list->values.size()];
            list->used = std::max(list->used, list->next);
        }
    }
    return classes;
}

void ClassChooser::restart_at(std::size_t place) {
    for (List& list : lists_) list.next = place;
}

std::size_t ClassChooser::period(std::size_t most) const {
    std::size_t period = 1;
    for (const List& list : lists_) period = std::min(std::lcm(period, list.values.size()), most);
    return period;
}

void ClassChooser::require_all_used() const {
    for (const List& list : lists_) {
        // A default that every sender overrides is no mistake.
        if (list.used == 0 && !list.sender.empty())
            throw InputError("{}: no QP's sender is {}", list.option, quote(list.sender));
        if (list.used > 0 && list.used < list.values.size())
            throw InputError("{} has {} values{}, but its QPs take only {}; give more --qps",
                             list.option, list.values.size(),
                             list.sender.empty() ? "" : " for " + quote(list.sender), list.used);
    }
}

}  // namespace rocegate::gen
