#include "datapath/stages/icrc.hpp"

#include <random>

namespace rocegate::datapath {

namespace {

/// Returns whether it is refused. A switch that trims a frame cuts off its ICRC.
bool refuse_unless_trimmed(Burst& burst, Packet& packet) {
    if (packet.frame.is_trimmed()) return false;
    packet.result = {Verdict::bad_icrc};
    packet.entry = flow::kNoSlot;
    burst.has_exceptions = true;
    return true;
}

}  // namespace

IcrcStage::IcrcStage(IcrcMode mode, VectorWidth width)
    : mode_(mode),
      threshold_(mode.one_in == 0 ? 0 : UINT64_MAX / mode.one_in),
      random_(std::random_device{}()),
      batch_(width) {}

void IcrcStage::run(Burst& burst) {
    constexpr unsigned kBurstsOfSuspicion = 1024;
    if (!mode_.is_all()) return run_on_some(burst);
    FrameSet frames = burst.all();
    if (bursts_with_suspects_ > 0) [[unlikely]] {
        frames = frames - check_suspects(burst);
    }
    const FrameSet bad = batch_.find_bad(burst, frames);
    if (bad.empty()) [[likely]] {
        return;
    }
    if (bad.size() > 1) {
        if (bursts_with_suspects_ == 0) bursts_with_suspects_ = kBurstsOfSuspicion;
        for (const std::size_t i : bad) suspects_.set(hash_of_source(burst, i));
    }
    for (const std::size_t i : bad) refuse_unless_trimmed(burst, burst.slots[i]);
}

bool IcrcStage::check(Burst& burst, Packet& packet) {
    return has_good_icrc(packet.frame) || !refuse_unless_trimmed(burst, packet);
}

/// Returns the frames that it has checked.
FrameSet IcrcStage::check_suspects(Burst& burst) {
    FrameSet checked;
    for (const std::size_t i : burst.all()) {
        if (!burst.slots[i].frame.is_roce() || !suspects_[hash_of_source(burst, i)]) continue;
        checked.insert(i);
        check(burst, burst.slots[i]);
    }
    if (--bursts_with_suspects_ == 0) suspects_.reset();
    return checked;
}

/// Only a flow that the cache permits has had its source checked by now. Those have hashes of their
/// own, so that forged sources cannot cast suspicion on them.
std::size_t IcrcStage::hash_of_source(const Burst& burst, std::size_t index) const {
    const Packet& packet = burst.slots[index];
    const wire::IpAddress source = packet.frame.source();
    const bool is_checked = burst.cached.contains(index) && packet.result.is_permitted();
    return hash_(source.low(), source.high() + packet.result.key.partition()) % kSourceHashes +
           (is_checked ? kSourceHashes : 0);
}

void IcrcStage::run_on_some(Burst& burst) {
    std::uint64_t random = random_;
    for (Packet& packet : burst.packets()) {
        random = random * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX
        if (packet.frame.is_roce() && (random < threshold_ || packet.frame.qpn() == wire::Qpn::cm))
            [[unlikely]] {
            check(burst, packet);
        }
    }
    random_ = random;
}

}  // namespace rocegate::datapath
