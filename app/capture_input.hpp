#pragma once

#include <map>

#include "app/commands.hpp"
#include "drivers/capture/merge.hpp"
#include "wire/cut_frame.hpp"

namespace rocegate::app {

/// The frames of some captures as they were on the wire: out of their mirrors' wrappers, without
/// switches' time stamps, and filled up to their lengths. It shows its progress, and warns of what
/// it could not read.
class CaptureInput {
public:
    struct Item {
        const drivers::CaptureReader::Record* record = nullptr;
        std::span<const std::uint8_t> bytes;  // until the next read
        wire::Kept kept = wire::Kept::all;
        bool is_mirrored = false;
        bool has_link_header = true;
        std::uint32_t vni = 0;  // that it was taken out of
        bool is_unread = false;
        std::optional<std::uint8_t> outer_class;  // of the tunnel that it was taken out of
    };

    /// With `takes_any_cut`, a short frame counts as cut by the capture even if its record denies
    /// that. Throws InputError.
    CaptureInput(const CaptureOptions& options, bool takes_any_cut);
    ~CaptureInput() { clear_progress(); }
    CaptureInput(const CaptureInput&) = delete;
    CaptureInput& operator=(const CaptureInput&) = delete;

    /// A damaged file gives its frames up to the damage, and the other files go on. Null at the
    /// end. The item lasts until the next read.
    const Item* next();
    /// Of the latest frame, counting from 1 through all the files.
    std::uint64_t number() const { return number_; }
    const std::string& path() const { return captures_.current().path(); }

    /// Whether a file has broken off since the last call, so that frames are missing here.
    bool take_break() {
        return std::exchange(breaks_taken_, captures_.damage().size()) != captures_.damage().size();
    }
    bool is_damaged() const { return !captures_.damage().empty(); }
    /// For the end of a command, which has reported what it could read. Throws InputError.
    void throw_if_damaged() const { captures_.throw_if_damaged(); }

    /// Counts the latest frame as one with RoCE in a tunnel, and warns of the first.
    void note_tunnel();
    void warn(std::string_view text);
    /// Warns of all that was passed unread.
    void finish();
    /// What a report should say of the capture, in sentences.
    std::vector<std::string> notes() const;
    /// The frames that may have carried RDMA and were not read as RoCEv2. A damaged file counts as
    /// one.
    std::uint64_t unread() const;

private:
    /// Returns whether it had any.
    bool strip_time_stamps(Item& item);
    void unwrap(Item& item);
    void restore(Item& item);
    void note_unread(Item& item, std::string cause);
    void note_transport(const Item& item);
    void show_progress();
    void clear_progress();

    drivers::MergedCaptures captures_;
    bool strips_tunnels_;
    bool takes_any_cut_;
    Item item_;
    std::vector<std::uint8_t> copy_;
    std::uint64_t number_ = 0;
    std::uint64_t mirrored_ = 0;
    std::uint64_t stamped_ = 0;
    std::uint64_t last_stamped_ = 0;  // a frame's number, since its wrapper may have a stamp too
    std::uint64_t tunnelled_ = 0;
    std::uint64_t cut_ = 0;
    std::uint64_t cut_handshakes_ = 0;
    std::uint32_t snap_length_ = 0;
    std::map<std::string, std::uint64_t> unread_;  // by cause
    /// Frames that have a verdict, though any RDMA in them is not read. By cause, too.
    std::map<std::string, std::uint64_t> other_transports_;
    std::size_t breaks_taken_ = 0;

    bool is_on_terminal_;
    bool is_progress_shown_ = false;
    Time next_progress_;
};

/// Throws InputError if writing `output` would destroy a capture or the policy.
void refuse_overwriting(std::string_view option, const std::string& output,
                        const CaptureOptions& captures, const std::optional<std::string>& policy);

}  // namespace rocegate::app
