// A worker on a ring of filled mbufs. It takes turns with a forwarder that only reads them, which
// is the limit for any program that verifies a checksum, or with itself beside handshakes. The
// turns are short, so that a slow spell of the machine hits both alike. It prints both rates.

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/prefetch.hpp"
#include "control/control_thread.hpp"
#include "datapath/totals.hpp"
#include "drivers/capture/reader.hpp"
#include "drivers/eal/eal.hpp"
#include "drivers/eal/pool.hpp"
#include "forward/pairs.hpp"
#include "policy/toml_policy.hpp"
#include "ring_port.hpp"
#include "runtime/ledger.hpp"
#include "runtime/worker.hpp"

namespace rocegate::bench {
namespace {

struct Settings {
    std::string capture;
    std::string policy;
    std::string handshakes;
    std::string icrc = "all";
    std::size_t mebibytes = 8;
    unsigned most_bits = 512;
    double seconds = 1;
};

using Phase = RingPort::Phase;

constexpr int kHandshakesPerSecond = 10'000;

Frames read_frames(const std::string& path) {
    Frames frames;
    drivers::CaptureReader reader(path);
    while (const auto* record = reader.next())
        frames.emplace_back(record->bytes.begin(), record->bytes.end());
    return frames;
}

/// Frames a second, in the plain phase and in the other.
std::array<double, 2> take_turns(RingPort& port, Phase other, double seconds) {
    using namespace std::chrono_literals;
    std::this_thread::sleep_for(300ms);
    std::array<double, 2> frames{};
    std::array<double, 2> spent{};
    for (std::size_t turn = 0; spent[1] < seconds; turn ^= 1U) {
        const auto [start, before] = std::pair(steady_now(), port.sent());
        port.set_phase(turn == 0 ? Phase::plain : other);
        std::this_thread::sleep_for(25ms);
        frames[turn] += static_cast<double>(port.sent() - before);
        spent[turn] += to_seconds(steady_now() - start);
    }
    port.set_phase(Phase::plain);
    return {frames[0] / spent[0], frames[1] / spent[1]};
}

/// Reads eight frames of one size at a time, which hides the latency of memory.
template <std::size_t Width>
std::uint64_t read_burst(std::span<rte_mbuf*> mbufs) {
    constexpr std::size_t kAtOnce = 8;
    typename Vector<Width>::Bits sum{};
    for (rte_mbuf* mbuf : mbufs) prefetch_line(datapath::head_of(mbuf));
    for (std::size_t first = 0; first < mbufs.size(); first += kAtOnce) {
        std::array<const Vector<Width>*, kAtOnce> words;
        for (std::size_t i = 0; i < kAtOnce; ++i)
            words[i] = Vector<Width>::at(datapath::head_of(mbufs[first + i]));
        const std::size_t columns = (mbufs[first]->data_len + Width - 1) / Width;
        for (std::size_t column = 0; column < columns; ++column) {
#pragma GCC unroll 8
            for (std::size_t i = 0; i < kAtOnce; ++i) sum ^= words[i][column].bits;
        }
    }
    std::uint64_t folded = 0;
    for (std::size_t i = 0; i < Width / sizeof folded; ++i) folded ^= sum[i];
    return folded;
}

std::array<double, 2> measure(RingPort& port, rte_mempool* pool, const Settings& settings) {
    const bool mixes = !settings.handshakes.empty();
    if (mixes) {
        port.set_extra_frames(read_frames(settings.handshakes),
                              Duration(std::chrono::seconds(1)) / (3 * kHandshakesPerSecond));
    }
    Counter checksum;  // so that the reading is not optimised away
    port.set_reader([&, vectors = widest_vectors(settings.most_bits)](std::span<rte_mbuf*> mbufs) {
        checksum.add(with_vectors(vectors, [=](auto width) { return read_burst<width>(mbufs); }));
    });
    datapath::Shared shared(flow::kDefaultCapacity,
                            datapath::IcrcMode::parse(settings.icrc).value());
    shared.vector_width = widest_vectors(settings.most_bits);
    forward::Pairs pairs(1);
    runtime::Worker worker({shared, pairs, {&port}, pool, nullptr, true}, 0);
    worker.add_rx_queue(0, 0, &worker.add_tx_queue(0, 0, datapath::TxQueue::Feed::peer));
    auto rules =
        std::make_unique<datapath::Ruleset>(policy::load_policy(settings.policy), datapath::Site());
    runtime::Ledger(shared, {&worker.counters()}).open_accounts(*rules, steady_now());
    control::ControlThread control(shared, std::move(rules), pairs,
                                   {{&worker.punt_queue()}, {&port}});
    std::array<double, 2> rates{};
    {
        const drivers::WorkerThreads thread({[&] { worker.run(); }});
        rates = take_turns(port, mixes ? Phase::mixing : Phase::reading, settings.seconds);
        worker.stop();
    }
    datapath::Totals totals;
    totals.add(worker.counters().ports[0]);
    const auto connections = control.call([](control::Controller& controller) {
        return static_cast<double>(controller.tables().connections.size());
    });
    if (totals.forwarded() != totals.received ||
        (mixes && connections < 0.95 * kHandshakesPerSecond * settings.seconds))
        throw std::runtime_error(fmt::format("{} of {} frames passed, and {} handshakes",
                                             totals.forwarded(), totals.received, connections));
    return rates;
}

int run(int count, char** words) {
    Settings settings;
    CLI::App app;
    app.add_option("capture", settings.capture, "Frames of one size")->required();
    app.add_option("policy", settings.policy)->required();
    app.add_option("--handshakes", settings.handshakes, "A capture to mix in, at 10,000 a second");
    app.add_option("--icrc", settings.icrc);
    app.add_option("--mebibytes", settings.mebibytes, "Of all the ring's frames");
    app.add_option("--most-bits", settings.most_bits, "Of a vector");
    app.add_option("--seconds", settings.seconds);
    CLI11_PARSE(app, count, words);

    constexpr std::size_t kSpare = 8192;
    constexpr std::size_t kRoomUnit = 512;
    const Frames frames = read_frames(settings.capture);
    const std::size_t size = frames.at(0).size();
    const auto room = static_cast<std::uint32_t>((size / kRoomUnit + 1) * kRoomUnit);
    // A short frame costs memory the lines of its mbuf's header too.
    const std::size_t in_ring = (settings.mebibytes << 20U) / std::max<std::size_t>(size, 256);
    const drivers::Eal eal(
        {.arguments = {"--no-huge", "--lcores", "0@0,1@1"}, .memory_bytes = 256U << 20U}, {});
    const drivers::Pool pool(in_ring + kSpare, room, SOCKET_ID_ANY, true);
    datapath::Port::Budgets budgets;
    RingPort port(budgets, pool.get(), frames, in_ring);
    const auto [plain, other] = measure(port, pool.get(), settings);
    fmt::print("{} {}\n", plain, other);
    return 0;
}

}  // namespace
}  // namespace rocegate::bench

int main(int count, char** words) {
    try {
        return rocegate::bench::run(count, words);
    } catch (const std::exception& error) {
        static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
        return 1;
    }
}
