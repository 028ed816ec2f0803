#include "gen/run/worker.hpp"

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

#include "base/error.hpp"
#include "gen/collective/ring.hpp"
#include "gen/open_loop/open_loop.hpp"

namespace rocegate::gen {

namespace {

std::unique_ptr<Engine> make_engine(const Worker::Context& context, Share& share, Tally& tally) {
    if (!context.flows.profile().is_reliable) {
        return std::make_unique<OpenLoop>(context.flows, std::move(share.flows), context.signalling,
                                          tally, context.is_checked);
    }
    const auto& given = context.flows.profile().transport.dcqcn.line_rate;
    std::vector<double> line_rates(context.ports.size());
    rc::PortMask own_ports;
    for (std::size_t port = 0; port < line_rates.size(); ++port) {
        own_ports[port] = share.tx_queues[port].has_value();
        line_rates[port] = given.value_or(context.ports[port].speed());
    }
    if (context.flows.profile().pattern == Pattern::ring)
        return std::make_unique<RingCollective>(context.flows, *context.ends, line_rates, tally,
                                                own_ports);
    return std::make_unique<rc::Reliable>(context.flows, *context.ends, line_rates, tally,
                                          own_ports);
}

int register_imprint() {
    const rte_mbuf_dynfield field{"rocegate_imprint", sizeof(Imprint), alignof(Imprint), 0};
    const int offset = rte_mbuf_dynfield_register(&field);
    if (offset < 0) throw InputError("the drivers have left no room in an mbuf for the generator");
    return offset;
}

}  // namespace

Worker::Worker(const Context& context, Share share)
    : ports_(context.ports),
      imprint_offset_(register_imprint()),
      signalling_(context.signalling),
      share_of_flows_(static_cast<double>(share.flows.size()) / context.flows.size()),
      engine_(make_engine(context, share, tally_)),
      receiver_(context.flows, context.signalling, *engine_, tally_.arrivals) {
    if (context.is_checked) rx_queues_ = share.rx_queues;
    for (std::size_t port = 0; port < ports_.size(); ++port)
        outlets_.push_back({&ports_[port], share.tx_queues[port]});
}

Worker::~Worker() {
    rte_pktmbuf_free_bulk(spares_.data() + missing_spares_, kBurst - missing_spares_);
    for (Outlet& outlet : outlets_) rte_pktmbuf_free_bulk(outlet.frames.data(), outlet.count);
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
    if (progress_.spent_at.get() == 0 && ((!has_backlog_ && engine_->is_spent()) || was_stuck_))
        progress_.spent_at.set(steady_now().time_since_epoch().count());
    return work > 0;
}

/// The worker that has a port's first transmit queue sends its signalling.
unsigned Worker::write_signals(std::span<const Buffer> buffers, Emitted* frames, Time now) {
    unsigned count = 0;
    for (std::size_t port = 0; port < outlets_.size(); ++port) {
        for (; outlets_[port].queue == 0 && count < buffers.size(); ++count) {
            const auto signal = signalling_.take(static_cast<std::uint8_t>(port), now);
            if (!signal) break;
            std::ranges::copy(signal->bytes, buffers[count].data);
            frames[count] = {static_cast<std::uint32_t>(signal->bytes.size()), signal->port,
                             signal->kind};
        }
    }
    return count;
}

/// No port receives into the pool that these mbufs come from, so they keep their bytes.
Imprint& Worker::imprint_of(rte_mbuf* mbuf) const {
    return *RTE_MBUF_DYNFIELD(mbuf, imprint_offset_, Imprint*);
}

unsigned Worker::fill(Time now) {
    if (missing_spares_ > 0 &&
        rte_pktmbuf_alloc_bulk(ports_.own_pool().get(), spares_.data(), missing_spares_) != 0)
        return 0;
    for (unsigned i = 0; i < missing_spares_; ++i)
        buffers_[i] = {rte_pktmbuf_mtod(spares_[i], std::uint8_t*), imprint_of(spares_[i])};
    std::array<Emitted, kBurst> frames;
    const auto allowance = static_cast<unsigned>(
        std::min<std::uint64_t>(pacer_.allowance(tally_.frames, tally_.bytes, now), kBurst));
    unsigned count = signalling_.is_idle() ? 0 : write_signals(buffers_, frames.data(), now);
    count +=
        engine_->write(std::span(buffers_).subspan(count), allowance, frames.data() + count, now);

    std::uint64_t bytes = 0;
    unsigned data_frames = count;
    tally_.frames += count;
    for (unsigned i = 0; i < count; ++i) {
        const Emitted& frame = frames[i];
        spares_[i]->pkt_len = spares_[i]->data_len = static_cast<std::uint16_t>(frame.size);
        imprint_of(spares_[i]) = frame.imprint;
        Outlet& outlet = outlets_[frame.port];
        outlet.frames[outlet.count++] = spares_[i];
        bytes += frame.size;
        if (frame.kind == Emitted::Kind::data) continue;
        --data_frames;
        if (frame.kind != Emitted::Kind::discovery) continue;
        --tally_.frames;
        bytes -= frame.size;
    }
    tally_.bytes += bytes;
    tally_.data_frames += data_frames;
    return missing_spares_ = count;
}

void Worker::flush() {
    has_backlog_ = false;
    for (Outlet& outlet : outlets_) {
        if (outlet.count == 0) continue;
        auto sent = static_cast<unsigned>(
            outlet.port->transmit(*outlet.queue, std::span(outlet.frames).first(outlet.count)));
        // A frame that can never leave is lost, as it would be further along.
        if (sent < outlet.count && outlet.port->refusal(*outlet.queue) != Verdict::forward)
            rte_pktmbuf_free(outlet.frames[sent++]);
        outlet.count -= sent;
        outlet.counts.sent += sent;
        std::copy_n(outlet.frames.begin() + sent, outlet.count, outlet.frames.begin());
        has_backlog_ |= outlet.count > 0;
    }
}

unsigned Worker::receive() {
    unsigned total = 0;
    for (const auto& [port, queue] : rx_queues_) {
        // Receive more than is sent at a time, so that a backlog of returning frames clears.
        std::array<rte_mbuf*, 2 * kBurst> frames;
        const auto count = static_cast<unsigned>(outlets_[port].port->receive(queue, frames));
        if (count == 0) continue;
        const Time now = steady_now();
        for (rte_mbuf* frame : std::span(frames).first(count))
            receiver_.receive(port, {rte_pktmbuf_mtod(frame, std::uint8_t*), frame->data_len}, now);
        rte_pktmbuf_free_bulk(frames.data(), count);
        outlets_[port].counts.received += count;
        total += count;
    }
    return total;
}

}  // namespace rocegate::gen
