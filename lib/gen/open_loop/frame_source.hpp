#pragma once

#include "gen/engine/tally.hpp"
#include "gen/signalling/signalling.hpp"

namespace rocegate::gen {

/// The data frames of some flows in open loop, with the faults and the flood that go with them.
class FrameSource {
public:
    /// CNPs that are to be `checked` get a serial number as their PSN, which receivers ignore.
    /// Throws InputError.
    FrameSource(Flows& flows, std::vector<std::uint32_t> own, Signalling& signalling, Tally& tally,
                bool is_checked);

    const std::vector<std::uint32_t>& own_flows() const { return order_; }
    /// Sets how many more messages may begin. Faults and flood frames count as messages.
    void allow(std::uint64_t messages) { allowance_ = messages; }
    /// Whether every allowed message has been written, or no connection is left to send it on.
    bool is_spent() const { return step_ == last_step_ && (allowance_ == 0 || is_disconnected()); }
    bool is_disconnected() const { return flows_found_down_ >= order_.size(); }

    /// Writes the next frame. Its size is 0 if none is due.
    [[gnu::always_inline]] FrameDescriptor next(Buffer out) {
        if (step_ == last_step_) {
            if (allowance_ == 0) return {};
            if (!sends_only_data_) [[unlikely]] {
                if (const auto other = next_fault_or_flood(out.data)) return *other;
            }
            if (!begin_message()) return {};
        }
        const Message::Step& step = *step_++;
        const Flows::Hosts& hosts = flows_.hosts_of(*flow_);
        std::uint32_t psn = first_psn_ + step.psn_offset;
        if (step.kind == kCnp) [[unlikely]]
            psn = numbers_cnps_ ? flow_->cnps_sent++ : 0;
        return step.payload_template->write(hosts.headers[step.sender][step.kind],
                                            flow_->qp_fields[step.sender], psn & kPsnMask, out,
                                            hosts.pair.ports[step.sender]);
    }

private:
    bool begin_message() {
        if (cursor_ == order_.size()) cursor_ = 0;
        flow_ = &flows_[order_[cursor_++]];
        if (!flow_->is_up.load(std::memory_order_acquire)) [[unlikely]] {
            flows_found_down_ = signalling_.is_idle() ? flows_found_down_ + 1 : 0;
            return false;
        }
        const Message& message = *random_.pick(*flow_->messages);
        step_ = message.steps.data();
        last_step_ = step_ + message.steps.size();
        first_psn_ = flow_->psn();
        flow_->psns_used += message.psns;
        flows_found_down_ = 0;
        --allowance_;
        ++since_churn_;
        return true;
    }

    std::optional<FrameDescriptor> next_fault_or_flood(std::uint8_t* out);
    FrameDescriptor write_fault(std::uint8_t* out);
    FrameDescriptor write_flood(std::uint8_t* out);
    void plan_faults();

    const Profile& profile_;
    Flows& flows_;
    Signalling& signalling_;
    Tally& tally_;
    Random random_;
    bool sends_only_data_;
    bool numbers_cnps_;
    std::uint64_t allowance_ = 0;
    std::uint64_t since_churn_ = 0;
    std::vector<std::uint32_t> order_;  // in which the flows take turns
    std::uint32_t cursor_ = 0;
    std::uint32_t flows_found_down_ = 0;  // in a row
    Flow* flow_ = nullptr;
    const Message::Step* step_ = nullptr;
    const Message::Step* last_step_ = nullptr;
    std::uint32_t first_psn_ = 0;

    /// Each fault that can be made, with the flows that can make it.
    std::vector<std::pair<Fault, std::vector<std::uint32_t>>> faults_;
    std::uint32_t flooded_ = 0;
};

}  // namespace rocegate::gen
