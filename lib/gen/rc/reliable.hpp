#pragma once

#include <bitset>
#include <deque>

#include "gen/engine/engine.hpp"
#include "gen/frames/payload.hpp"
#include "gen/rc/dcqcn.hpp"
#include "gen/rc/requester.hpp"
#include "gen/rc/responder.hpp"
#include "gen/rc/scheduler.hpp"

namespace rocegate::gen::rc {

struct alignas(kCacheLine) SendingEnd {
    Requester requester;
    Dcqcn dcqcn;
    NotificationPoint notifier;        // for marks on READ responses
    std::uint64_t goal = 0;            // it is done when this many messages are complete
    std::uint64_t limit = UINT64_MAX;  // messages from this number on wait for the application
    std::uint32_t cnps = 0;
    bool is_started = false;
    bool is_scheduled = false;
    bool is_done = true;
};

/// A reply or a CNP that waits to be sent.
struct Answer {
    std::uint32_t flow;
    Side sender;
    Reply reply;
    std::uint32_t segment = 0;  // the next of a READ's responses
};

struct alignas(kCacheLine) ReceivingEnd {
    Responder responder;
    std::optional<std::uint32_t> incarnation;  // of the flow, when the responder started
    bool is_scheduled = false;
    std::uint32_t cnps = 0;
    /// The responses to READs, which DCQCN paces, and the replies that must stay behind them.
    std::vector<Answer> backlog;
    Dcqcn dcqcn;
};

/// The state of all connections. Each end belongs to the worker that has its port.
struct Ends {
    explicit Ends(const Flows& flows)
        : sending(flows.profile().role == Role::server ? 0 : flows.size()),
          receiving(flows.size()) {}

    std::vector<SendingEnd> sending;
    std::vector<ReceivingEnd> receiving;
};

using PortMask = std::bitset<256>;

/// Runs the requesters and responders of some ports, and takes turns among them.
class Reliable : public Engine {
public:
    /// `line_rates` is by port. With several engines, each port must be the own port of just one.
    Reliable(const Flows& flows, Ends& ends, const std::vector<double>& line_rates, Tally& tally,
             PortMask own_ports = ~PortMask());

    void begin(const Quota& quota, Time now) override;
    void stop() override;
    bool is_spent() const override { return unfinished_ == 0; }
    unsigned write(std::span<const Buffer> buffers, unsigned allowance, FrameDescriptor* frames,
                   Time now) override;
    bool receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) override;
    std::uint64_t bytes_of(std::uint32_t flow) const override;
    void add_to(QpTally& tally, std::uint32_t flow) const override;

protected:
    /// Holds a flow's messages back from this number on, until a later call lets them go.
    void limit_messages(std::uint32_t flow, std::uint64_t count);
    std::uint64_t delivered(std::uint32_t flow) const {
        return ends_.receiving[flow].responder.delivered();
    }

private:
    std::uint8_t port_of(std::uint32_t flow, Side side) const {
        return flows_.hosts_of(flows_[flow]).pair.ports[side];
    }
    bool is_own(std::uint32_t flow) const { return own_ports_[port_of(flow, kClient)]; }
    Requester::Context context_for(std::uint32_t flow, Time now);
    void post(std::uint32_t flow);
    void schedule(std::uint32_t flow);
    void note_progress(std::uint32_t flow);
    void run_timers(Time now);
    FrameDescriptor write_request(Buffer out, Time now);
    FrameDescriptor write_rest_of_read(std::uint8_t* out, const Flow& flow,
                                       const Requester::Request& request) const;
    FrameDescriptor write_acknowledgement(const Answer& answer, Buffer out) const;
    FrameDescriptor write_answer(const Answer& answer, Buffer out);
    FrameDescriptor write_backlog(Buffer out, Time now);
    void on_request(std::uint32_t flow, const wire::Frame& frame, Time now);
    void add_to_backlog(const Answer& answer);
    void on_mark(std::uint32_t flow, Side receiver, Time now);
    void on_cnp(std::uint32_t flow, Side receiver, Time now);

    const Flows& flows_;
    const Settings& settings_;
    Ends& ends_;
    Tally& tally_;
    PortMask own_ports_;
    Side responding_side_;
    std::vector<DcqcnSettings> dcqcn_;  // by port
    std::uint32_t timing_stride_;
    Payload payload_;
    PayloadTemplate middle_response_;
    PayloadTemplate acknowledgement_{
        {.opcode = IBV_OPCODE_RC_ACKNOWLEDGE}};  // with an AETH of zeros

    std::vector<std::uint32_t> own_;  // the flows whose requesters it runs
    std::size_t unfinished_ = 0;
    Scheduler requesters_;
    Scheduler backlogs_;
    std::deque<Answer> answers_;  // of one frame each; they go before all else
    std::size_t timer_cursor_ = 0;
    Time next_timer_round_;
    bool is_stopped_ = false;
    Time last_running_;  // the latest round of timers before it was stopped
};

}  // namespace rocegate::gen::rc
