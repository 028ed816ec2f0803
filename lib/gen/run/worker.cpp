#include "gen/run/worker.hpp"

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

#include "base/error.hpp"
#include "gen/collective/ring.hpp"
#include "gen/open_loop/open_loop.hpp"

namespace rocegate::gen {

namespace {

std::unique_ptr<Engine> make_engine(const Worker::Context& context, Assignment& assignment,
                                    Tally& tally) {
    if (!context.flows.profile().is_reliable) {
        return std::make_unique<OpenLoop>(context.flows, std::move(assignment.flows),
                                          context.signalling, tally, context.is_checked);
    }
    const auto& given = context.flows.profile().transport.dcqcn.line_rate;
    std::vector<double> line_rates(context.ports.size());
    rc::PortMask own_ports;
    for (std::size_t port = 0; port < line_rates.size(); ++port) {
        own_ports[port] = assignment.tx_queues[port].has_value();
        line_rates[port] = given.value_or(context.ports[port].speed());
    }
    if (context.flows.profile().pattern == Pattern::ring)
        return std::make_unique<RingCollective>(context.flows, *context.ends, line_rates, tally,
                                                own_ports);
    return std::make_unique<rc::Reliable>(context.flows, *context.ends, line_rates, tally,
                                          own_ports);
}

int register_template_id() {
    const rte_mbuf_dynfield field{"rocegate_template_id", sizeof(TemplateId), alignof(TemplateId),
                                  0};
    const int offset = rte_mbuf_dynfield_register(&field);
    if (offset < 0) throw InputError("the drivers have left no room in an mbuf for the generator");
    return offset;
}

}  // namespace

Worker::Worker(const Context& context, Assignment assignment)
    : ports_(context.ports),
      template_id_offset_(register_template_id()),
      signalling_(context.signalling),
      share_of_flows_(static_cast<double>(assignment.flows.size()) / context.flows.size()),
      engine_(make_engine(context, assignment, tally_)),
      receiver_(context.flows, context.signalling, *engine_, tally_.arrivals) {
    if (context.is_checked) rx_queues_ = assignment.rx_queues;
    for (std::size_t port = 0; port < ports_.size(); ++port)
        tx_queues_.push_back({&ports_[port], assignment.tx_queues[port]});
}

Worker::~Worker() {
    rte_pktmbuf_free_bulk(free_mbufs_.data() + mbufs_used_, kBurst - mbufs_used_);
    for (TxQueue& tx : tx_queues_) rte_pktmbuf_free_bulk(tx.frames.data(), tx.count);
}

void Worker::begin(const Load& load, Time now) {
    tally_ = {};
    progress_ = {};
    blocked_time_ = {};
    was_stuck_ = false;
    last_round_ = last_taken_ = now;
    pacer_ = load.rate
                 ? Pacer({load.rate->amount * share_of_flows_, load.rate->unit}, load.burst, now)
                 : Pacer();
    engine_->begin({load.messages, load.stagger}, now);
}

bool Worker::is_stuck(Time now) const {
    return has_backlog_ && now - last_taken_ > std::chrono::seconds(3);
}

bool Worker::is_nearly_due(Time now) const {
    return pacer_.next_due() > now && pacer_.next_due() - now < std::chrono::microseconds(100);
}

bool Worker::run_round(Time now) {
    unsigned work = 0;
    if (has_backlog_) {
        blocked_time_ += now - last_round_;
        was_stuck_ |= is_stuck(now);
    } else {
        last_taken_ = now;
        work += fill(now);
    }
    last_round_ = now;
    flush();
    work += receive();

    progress_.frames.set(tally_.frames);
    progress_.data_frames.set(tally_.data_frames);
    progress_.good.set(tally_.arrivals.good);
    progress_.failed_qps.set(tally_.transport.failed);
    if (progress_.finished_at.get() == 0 && ((!has_backlog_ && engine_->is_spent()) || was_stuck_))
        progress_.finished_at.set(steady_now().time_since_epoch().count());
    return work > 0;
}

/// The worker that has a port's first transmit queue sends its signalling.
unsigned Worker::write_control_frames(std::span<const Buffer> buffers, FrameDescriptor* frames,
                                      Time now) {
    unsigned count = 0;
    for (std::size_t port = 0; port < tx_queues_.size(); ++port) {
        for (; tx_queues_[port].queue == 0 && count < buffers.size(); ++count) {
            const auto control = signalling_.take(static_cast<std::uint8_t>(port), now);
            if (!control) break;
            std::ranges::copy(control->bytes, buffers[count].data);
            frames[count] = {static_cast<std::uint32_t>(control->bytes.size()), control->port,
                             control->kind};
        }
    }
    return count;
}

/// No port receives into this pool, so an mbuf still holds the template that was last written to
/// it.
TemplateId& Worker::template_id_of(rte_mbuf* mbuf) const {
    return *RTE_MBUF_DYNFIELD(mbuf, template_id_offset_, TemplateId*);
}

unsigned Worker::fill(Time now) {
    if (mbufs_used_ > 0 &&
        rte_pktmbuf_alloc_bulk(ports_.own_pool().get(), free_mbufs_.data(), mbufs_used_) != 0)
        return 0;
    for (unsigned i = 0; i < mbufs_used_; ++i)
        buffers_[i] = {rte_pktmbuf_mtod(free_mbufs_[i], std::uint8_t*),
                       template_id_of(free_mbufs_[i])};
    std::array<FrameDescriptor, kBurst> frames;
    const auto allowance = static_cast<unsigned>(
        std::min<std::uint64_t>(pacer_.allowance(tally_.frames, tally_.bytes, now), kBurst));
    unsigned count = signalling_.is_idle() ? 0 : write_control_frames(buffers_, frames.data(), now);
    count +=
        engine_->write(std::span(buffers_).subspan(count), allowance, frames.data() + count, now);

    std::uint64_t bytes = 0;
    unsigned data_frames = count;
    tally_.frames += count;
    for (unsigned i = 0; i < count; ++i) {
        const FrameDescriptor& frame = frames[i];
        free_mbufs_[i]->pkt_len = free_mbufs_[i]->data_len = static_cast<std::uint16_t>(frame.size);
        template_id_of(free_mbufs_[i]) = frame.template_id;
        TxQueue& tx = tx_queues_[frame.port];
        tx.frames[tx.count++] = free_mbufs_[i];
        bytes += frame.size;
        if (frame.kind == FrameDescriptor::Kind::data) continue;
        --data_frames;
        if (frame.kind != FrameDescriptor::Kind::discovery) continue;
        --tally_.frames;
        bytes -= frame.size;
    }
    tally_.bytes += bytes;
    tally_.data_frames += data_frames;
    return mbufs_used_ = count;
}

void Worker::flush() {
    has_backlog_ = false;
    for (TxQueue& tx : tx_queues_) {
        if (tx.count == 0) continue;
        auto sent = static_cast<unsigned>(
            tx.port->transmit(*tx.queue, std::span(tx.frames).first(tx.count)));
        // A frame that the port will never accept is freed and counts as lost, as if the network
        // had dropped it.
        if (sent < tx.count && tx.port->refusal(*tx.queue) != Verdict::forward)
            rte_pktmbuf_free(tx.frames[sent++]);
        tx.count -= sent;
        tx.counts.sent += sent;
        std::copy_n(tx.frames.begin() + sent, tx.count, tx.frames.begin());
        has_backlog_ |= tx.count > 0;
    }
}

unsigned Worker::receive() {
    unsigned total = 0;
    for (const auto& [port, queue] : rx_queues_) {
        // Receive more than is sent at a time, so that a backlog of returning frames clears.
        std::array<rte_mbuf*, 2 * kBurst> frames;
        const auto count = static_cast<unsigned>(tx_queues_[port].port->receive(queue, frames));
        if (count == 0) continue;
        const Time now = steady_now();
        for (rte_mbuf* frame : std::span(frames).first(count))
            receiver_.receive(port, {rte_pktmbuf_mtod(frame, std::uint8_t*), frame->data_len}, now);
        rte_pktmbuf_free_bulk(frames.data(), count);
        tx_queues_[port].counts.received += count;
        total += count;
    }
    return total;
}

}  // namespace rocegate::gen
