#pragma once

#include <bitset>

#include "base/keyed_hash.hpp"
#include "datapath/icrc/batch.hpp"
#include "datapath/icrc/mode.hpp"

namespace rocegate::datapath {

/// Verifies the ICRCs of RoCE frames. It gives the verdict bad_icrc.
class IcrcStage {
public:
    explicit IcrcStage(IcrcMode mode = {}, VectorWidth width = widest_vectors());

    void run(Burst& burst);
    /// For a frame that is about to go to the control core, and that sampling may have passed over.
    /// Returns whether it is good.
    bool check_late(Burst& burst, Packet& packet) const {
        return mode_.is_all() || check(burst, packet);
    }

private:
    static constexpr std::size_t kSourceHashes = 4096;

    static bool check(Burst& burst, Packet& packet);
    FrameSet check_suspects(Burst& burst);
    std::size_t hash_of_source(const Burst& burst, std::size_t index) const;
    void run_on_some(Burst& burst);

    IcrcMode mode_;
    std::uint64_t threshold_;  // of the random numbers that choose a frame
    std::uint64_t random_;
    /// Several bad frames in a batch have all its frames checked again. So their sources are kept
    /// out of the batches for a while, and then cost the others nothing more.
    std::bitset<2 * kSourceHashes> suspects_;
    unsigned bursts_with_suspects_ = 0;  // that are left
    KeyedHash hash_;
    IcrcBatch batch_;
};

}  // namespace rocegate::datapath
