#include "gen/signalling/signalling.hpp"

#include "base/error.hpp"
#include "gen/signalling/handshakes.hpp"
#include "gen/signalling/peer_cm.hpp"

namespace rocegate::gen {

Signalling::Signalling(Flows& flows, bool comes_back)
    : flows_(flows),
      neighbours_(flows.plan()),
      due_(flows.profile().interfaces.size()),
      has_macs_(!neighbours_.is_asking()) {
    if (!comes_back && !has_macs_)
        throw InputError("nothing comes back here, so --next-hop needs a MAC and not an address");
    if (flows.profile().is_local()) {
        cm_ = std::make_unique<Handshakes>(flows, comes_back);
    } else {
        cm_ = std::make_unique<PeerCm>(flows);
    }
    update_idle();
}

void Signalling::update_idle() {
    const bool is_stuck = !neighbours_.failure().empty();
    is_idle_ =
        due_count_ == 0 && neighbours_.is_idle() && (is_stuck || (has_macs_ && cm_->is_idle()));
}

std::optional<ControlFrame> Signalling::next(Time now) {
    if (auto control = neighbours_.next(now)) return control;
    if (neighbours_.is_asking() || !neighbours_.failure().empty()) return std::nullopt;
    for (std::uint32_t i = 0; !has_macs_ && i < flows_.hosts().size(); ++i) {
        const Flows::Hosts& hosts = flows_.hosts()[i];
        flows_.set_hosts(i, {neighbours_.complete(hosts.pair), hosts.classes});
    }
    has_macs_ = true;
    return cm_->next(now);
}

std::optional<ControlFrame> Signalling::take(std::uint8_t port, Time now) {
    constexpr std::size_t kMostDue = 64;
    const std::lock_guard lock(mutex_);
    for (std::optional<ControlFrame> control;
         due_[port].empty() && due_count_ < kMostDue && (control = next(now)); ++due_count_)
        due_[control->port].push_back(std::move(*control));
    std::optional<ControlFrame> taken;
    if (!due_[port].empty()) {
        taken = std::move(due_[port].front());
        due_[port].pop_front();
        --due_count_;
    }
    update_idle();
    return taken;
}

void Signalling::on_handshake(std::uint8_t port, const wire::Frame& frame) {
    const std::lock_guard lock(mutex_);
    cm_->on_arrival(port, frame);
    update_idle();
}

void Signalling::on_discovery(std::uint8_t port, const wire::Discovery& message) {
    const std::lock_guard lock(mutex_);
    neighbours_.on_arrival(port, message);
    update_idle();
}

void Signalling::reconnect(std::uint32_t flow) {
    const std::lock_guard lock(mutex_);
    cm_->disconnect(flow, true);
    update_idle();
}

void Signalling::disconnect_all() {
    const std::lock_guard lock(mutex_);
    cm_->cancel_queued();
    for (std::uint32_t flow = 0; flows_.profile().handshakes && flow < flows_.size(); ++flow)
        cm_->disconnect(flow, false);
    update_idle();
}

HandshakeCounts Signalling::counts() const {
    const std::lock_guard lock(mutex_);
    return cm_->counts();
}

std::string Signalling::discovery_failure() const {
    const std::lock_guard lock(mutex_);
    return neighbours_.failure();
}

}  // namespace rocegate::gen
