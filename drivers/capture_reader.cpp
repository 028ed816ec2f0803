#include "drivers/capture_reader.hpp"

#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "wire/headers.hpp"

namespace rocegate::drivers {

namespace {

/// Puts an Ethernet header in place of a cooked one.
template <typename Cooked>
void uncook(std::vector<std::uint8_t>& frame, std::size_t address_at, std::size_t type_at) {
    if (frame.size() < sizeof(Cooked)) {
        frame.clear();
        return;
    }
    const wire::Ethernet header{
        {}, wire::view<wire::Mac>(&frame[address_at]), wire::view<wire::Be16>(&frame[type_at])};
    frame.erase(frame.begin(), frame.begin() + sizeof(Cooked) - sizeof header);
    wire::edit<wire::Ethernet>(frame.data()) = header;
}

}  // namespace

CaptureReader::CaptureReader(std::string path)
    : path_(std::move(path)), handle_(nullptr, &pcap_close) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    handle_.reset(pcap_open_offline_with_tstamp_precision(path_.c_str(), PCAP_TSTAMP_PRECISION_NANO,
                                                          error.data()));
    if (!handle_) {
        const std::string_view cause = error.data();
        if (cause.starts_with(path_ + ":")) throw InputError("{}", cause);
        throw InputError("{}: not a readable pcap or pcapng file: {}", path_, cause);
    }
    link_type_ = pcap_datalink(handle_.get());
    if (link_type_ != DLT_EN10MB && link_type_ != DLT_LINUX_SLL && link_type_ != DLT_LINUX_SLL2) {
        throw InputError("{}: the link type is {}, but Ethernet or Linux cooked is needed", path_,
                         pcap_datalink_val_to_description_or_dlt(link_type_));
    }
}

bool CaptureReader::is_ethernet() const {
    return link_type_ == DLT_EN10MB;
}

std::optional<CaptureReader::Record> CaptureReader::next() {
    pcap_pkthdr* header = nullptr;
    const std::uint8_t* bytes = nullptr;
    const int result = pcap_next_ex(handle_.get(), &header, &bytes);
    if (result == PCAP_ERROR_BREAK) return std::nullopt;
    if (result != 1)
        throw InputError("{}: frame {}: {}", path_, frames_ + 1, pcap_geterr(handle_.get()));
    ++frames_;
    frame_.assign(bytes, bytes + header->caplen);
    if (link_type_ == DLT_LINUX_SLL) {
        uncook<sll_header>(frame_, offsetof(sll_header, sll_addr),
                           offsetof(sll_header, sll_protocol));
    } else if (link_type_ == DLT_LINUX_SLL2) {
        uncook<sll2_header>(frame_, offsetof(sll2_header, sll2_addr),
                            offsetof(sll2_header, sll2_protocol));
    }
    const std::uint32_t missing = std::max(header->len, header->caplen) - header->caplen;
    // A damaged time stamp must not overflow the clock.
    const std::chrono::seconds seconds(std::clamp<std::int64_t>(header->ts.tv_sec, 0, UINT32_MAX));
    return Record{frame_, static_cast<std::uint32_t>(frame_.size() + missing),
                  Time(seconds + Duration(header->ts.tv_usec))};
}

std::optional<double> CaptureReader::progress() const {
    std::FILE* file = pcap_file(handle_.get());
    struct stat status {};
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    return static_cast<double>(std::ftell(file)) / static_cast<double>(status.st_size);
}

}  // namespace rocegate::drivers
