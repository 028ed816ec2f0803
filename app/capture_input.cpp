#include "app/capture_input.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/printable.hpp"
#include "wire/link_protocol.hpp"
#include "wire/other_transport.hpp"
#include "wire/parser.hpp"
#include "wire/time_stamp.hpp"
#include "wire/tunnel.hpp"

namespace rocegate::app {

namespace {

void count_cause(std::map<std::string, std::uint64_t>& counts, std::string cause) {
    constexpr std::size_t kMostCauses = 24;
    if (counts.size() >= kMostCauses && !counts.contains(cause)) cause = "of other causes";
    ++counts[cause];
}

}  // namespace

CaptureInput::CaptureInput(const CaptureOptions& options, bool takes_any_cut)
    : captures_(options.files),
      strips_tunnels_(options.decapsulates),
      takes_any_cut_(takes_any_cut),
      is_on_terminal_(isatty(STDERR_FILENO) != 0),
      next_progress_(steady_now() + std::chrono::seconds(1)) {}

const CaptureInput::Item* CaptureInput::next() {
    const auto* record = captures_.next();
    if (record == nullptr) return nullptr;
    if (++number_ % 4096 == 0) show_progress();
    Item& item = item_ = {record, {record->bytes.data(), record->bytes.size()}};
    item.has_link_header = record->link_header == drivers::LinkHeader::ethernet;
    wire::Frame frame;
    if (record->link_header == drivers::LinkHeader::unknown) {
        note_unread(item,
                    drivers::is_infiniband(record->link_type, record->bytes)
                        ? "they are native InfiniBand"
                        : "their link type is " + drivers::name_of_link_type(record->link_type));
    } else if (wire::parse(item.bytes, frame) != Verdict::forward || !frame.is_roce()) {
        strip_time_stamps(item);
        unwrap(item);
        // A switch may keep only the first bytes of what it mirrors.
        if (record->snap_length != 0 || item.is_mirrored || takes_any_cut_) restore(item);
        if (!item.is_unread) note_transport(item);
    }
    return &item;
}

/// It works on a copy, since `audit --dropped` writes the record as it was.
bool CaptureInput::strip_time_stamps(Item& item) {
    if (!wire::has_time_stamp(item.bytes)) return false;
    copy_ = std::vector(item.bytes.begin(), item.bytes.end());
    item.bytes = std::span(copy_).subspan(wire::strip_time_stamps(copy_));
    if (std::exchange(last_stamped_, number_) != number_) ++stamped_;
    return true;
}

void CaptureInput::unwrap(Item& item) {
    const wire::Unwrapped inner = wire::unwrap(item.bytes, strips_tunnels_);
    if (inner.unknown_type != 0)
        note_unread(
            item, fmt::format("they are wrapped as the unknown type {:#06x}", inner.unknown_type));
    if (inner.offset == 0) return;
    copy_ = std::vector(item.bytes.begin(), item.bytes.end());
    item.bytes = std::span(copy_).subspan(put_ethernet(copy_, inner));
    mirrored_ += inner.is_mirrored && !item.is_mirrored ? 1 : 0;
    item.is_mirrored |= inner.is_mirrored;
    item.has_link_header = inner.bare_type == 0;
    item.vni = inner.vni;
    item.outer_class = inner.outer_class;
    if (strip_time_stamps(item)) unwrap(item);  // the stamp may have hidden a tunnel
}

void CaptureInput::restore(Item& item) {
    const std::size_t kept = item.bytes.size();
    const std::size_t missing = item.record->wire_size - item.record->bytes.size();
    std::size_t size = wire::declared_size(item.bytes);
    if (size == kept) size += missing;  // the cut may lie within the IP header
    const bool is_cut_by_capture = size <= kept + missing || item.is_mirrored || takes_any_cut_;
    if (size == kept || size > UINT16_MAX || !is_cut_by_capture || item.is_unread) return;
    std::vector<std::uint8_t> whole(item.bytes.begin(), item.bytes.end());
    whole.resize(size);
    item.bytes = copy_ = std::move(whole);
    item.kept = wire::restore(copy_, kept);
    if (item.kept == wire::Kept::all) return;
    if (item.kept == wire::Kept::too_little) {
        item.bytes = item.bytes.first(kept);
        return note_unread(item, fmt::format("only their first {} bytes were captured",
                                             item.record->bytes.size()));
    }
    ++cut_;
    snap_length_ = std::max(snap_length_, static_cast<std::uint32_t>(item.record->bytes.size()));
    wire::Frame frame;
    wire::parse(item.bytes, frame);
    cut_handshakes_ +=
        item.kept == wire::Kept::bth && frame.is_roce() && frame.qpn() == wire::Qpn::cm ? 1 : 0;
}

void CaptureInput::note_unread(Item& item, std::string cause) {
    item.is_unread = true;
    count_cause(unread_, std::move(cause));
}

void CaptureInput::note_transport(const Item& item) {
    const wire::OtherTransport transport = wire::other_transport_of(item.bytes);
    if (transport == wire::OtherTransport::none) return;
    std::string cause(why_not_analysed(transport));
    if (transport == wire::OtherTransport::unknown_ethertype) {
        wire::Frame frame;
        wire::parse(item.bytes, frame);
        cause += fmt::format(", {:#06x}", ethertype_of(frame));
    }
    count_cause(other_transports_, std::move(cause));
}

void CaptureInput::note_tunnel() {
    if (tunnelled_++ > 0) return;
    warn(fmt::format(
        "frame {} carries RoCE inside a tunnel; what is inside such frames is not judged; "
        "--decapsulate reads it",
        number_));
}

void CaptureInput::warn(std::string_view text) {
    clear_progress();
    show(stderr, "warning: {}\n", text);
}

void CaptureInput::finish() {
    clear_progress();
    if (tunnelled_ > 1) show(stderr, "{} frames in all had RoCE inside a tunnel\n", tunnelled_);
    for (const auto& [cause, count] : unread_)
        warn(fmt::format("{} frames were passed unread, because {}", count, cause));
    for (const auto& [cause, count] : other_transports_)
        warn(fmt::format("{} frames were not read as RoCEv2, because {}", count, cause));
    for (const std::string& each : captures_.empty_files()) warn(each);
    if (cut_handshakes_ > 0)
        warn(fmt::format(
            "{} CM messages are cut too short to follow; a snap length of 160 is enough",
            cut_handshakes_));
}

std::uint64_t CaptureInput::unread() const {
    std::uint64_t count = tunnelled_ + captures_.damage().size();
    for (const auto& entry : other_transports_) count += entry.second;
    for (const auto& entry : unread_) count += entry.second;
    return count;
}

std::vector<std::string> CaptureInput::notes() const {
    std::vector<std::string> notes;
    if (mirrored_ > 0)
        notes.push_back(fmt::format("Frames taken out of a mirror's wrapper: {}", mirrored_));
    if (stamped_ > 0)
        notes.push_back(fmt::format("Frames with a switch's time stamp header: {}", stamped_));
    if (cut_ > 0) {
        notes.push_back(
            fmt::format("Frames cut to a snap length of {}, whose ICRCs are not checked: {}",
                        snap_length_, cut_));
    }
    if (tunnelled_ > 0)
        notes.push_back(fmt::format("Frames with RoCE inside a tunnel, which is not inspected: {}",
                                    tunnelled_));
    for (const auto& [cause, count] : unread_)
        notes.push_back(fmt::format("Frames passed unread, because {}: {}", cause, count));
    for (const auto& [cause, count] : other_transports_)
        notes.push_back(wire::note_on_unanalysed(cause, count));
    for (const std::string& each : captures_.damage())
        notes.push_back("A file is damaged: " + each);
    return notes;
}

void CaptureInput::show_progress() {
    if (steady_now() < next_progress_) return;
    next_progress_ = steady_now() + std::chrono::milliseconds(is_on_terminal_ ? 200 : 5000);
    const auto share = captures_.progress();
    fmt::print(stderr, "{} frames{}{}", number_,
               share ? fmt::format(", {:.0f}%", *share * 100) : "", is_on_terminal_ ? "\r" : "\n");
    is_progress_shown_ = true;
}

void CaptureInput::clear_progress() {
    if (std::exchange(is_progress_shown_, false) && is_on_terminal_)
        static_cast<void>(std::fputs("\033[K", stderr));
}

void refuse_overwriting(std::string_view option, const std::string& output,
                        const CaptureOptions& captures, const std::optional<std::string>& policy) {
    std::vector<std::string> inputs = captures.files;
    if (policy) inputs.push_back(*policy);
    for (const std::string& input : inputs) {
        std::error_code absent;
        if (std::filesystem::equivalent(input == "-" ? "/dev/stdin" : input, output, absent))
            throw InputError("{}: {} would overwrite a file that is being read", output, option);
    }
}

}  // namespace rocegate::app
