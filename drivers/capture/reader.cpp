#include "drivers/capture/reader.hpp"

#include <pcap/dlt.h>

#include <algorithm>

#include "base/error.hpp"

namespace rocegate::drivers {

CaptureReader::CaptureReader(std::string path) : path_(std::move(path)), stream_(path_) {
    constexpr int kFirstOfPcapng = 0x0a;
    std::FILE* file = stream_.open();
    const int first = std::ungetc(std::getc(file), file);
    const bool is_pcapng = first == kFirstOfPcapng;
    try {
        format_ = is_pcapng ? open_pcapng(file) : open_pcap(file);
    } catch (const InputError& error) {
        if (const auto damage = stream_.find_damage()) throw InputError("{}: {}", path_, *damage);
        if (first == EOF) throw EmptyFile("{}: the file is empty", path_);
        const bool is_cut = std::string_view(error.what()).starts_with("truncated");
        throw InputError(
            "{}: not a readable pcap or pcapng file: {}{}", path_, error.what(),
            is_cut ? ""
                   : "; unpack it if it is an archive, or if Wireshark reads it, convert it with "
                     "\"editcap -F pcapng FILE NEW.pcapng\"");
    }
    // A pcapng file may have other interfaces later.
    if (!is_pcapng && to_ethernet(format_->link_type(), {}, converted_) == LinkHeader::unknown &&
        !is_infiniband(format_->link_type(), {})) {
        throw InputError("{}: the link type is {}, which carries no RoCEv2 that can be read", path_,
                         name_of_link_type(format_->link_type()));
    }
}

bool CaptureReader::is_ethernet() const {
    return format_->link_type() == DLT_EN10MB;
}

std::optional<CaptureFormat::Record> CaptureReader::read() {
    try {
        return format_->next();
    } catch (const InputError& error) {
        throw InputError("{}: frame {}: {}", path_, frames_ + 1,
                         stream_.find_damage().value_or(error.what()));
    }
}

const CaptureReader::Record* CaptureReader::next() {
    const std::optional<CaptureFormat::Record> record = read();
    if (!record) return nullptr;
    ++frames_;
    LinkHeader header = LinkHeader::ethernet;
    std::span<const std::uint8_t> frame(record->bytes.data(), record->bytes.size());
    if (record->link_type != DLT_EN10MB) {
        header = to_ethernet(record->link_type, frame, converted_);
        frame = converted_;
    }
    const auto captured = static_cast<std::uint32_t>(record->bytes.size());
    const std::uint32_t missing = std::max(record->wire_size, captured) - captured;
    // A damaged time stamp must not overflow the clock.
    const std::chrono::seconds seconds(std::clamp<std::int64_t>(record->seconds, 0, UINT32_MAX));
    record_ = {frame,
               static_cast<std::uint32_t>(frame.size() + missing),
               Time(seconds + record->fraction),
               header,
               record->link_type,
               missing > 0 ? captured : 0,
               record->interface};
    return &record_;
}

}  // namespace rocegate::drivers
