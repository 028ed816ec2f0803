// libpcap refuses a pcapng file whose interfaces differ, and Wireshark's library is under the GPL.

#include <pcap/dlt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "drivers/capture/format.hpp"

namespace rocegate::drivers {

namespace {

class Pcapng final : public CaptureFormat {
public:
    explicit Pcapng(std::FILE* file) : file_(file) {
        if (read_block() != kSection) throw InputError("unknown file format");
        for (std::optional<std::uint32_t> type; interfaces_.empty() && (type = read_block());)
            take_block(*type);
    }

    std::optional<Record> next() override {
        while (const auto type = read_block()) {
            if (auto record = take_block(*type)) return record;
        }
        return std::nullopt;
    }

    int link_type() const override {
        return interfaces_.empty() ? DLT_EN10MB : interfaces_.front().link_type;
    }

private:
    static constexpr std::uint32_t kSection = 0x0a0d0d0a;
    static constexpr std::uint32_t kInterface = 1;
    static constexpr std::uint32_t kOldPacket = 2;
    static constexpr std::uint32_t kSimplePacket = 3;
    static constexpr std::uint32_t kPacket = 6;
    static constexpr std::uint32_t kLongestBlock = 16U << 20U;
    static constexpr std::size_t kMostInterfaces = 65536;

    struct Interface {
        int link_type;
        std::uint32_t snap_length;
        std::uint64_t ticks_per_second = 1'000'000;
        std::uint64_t offset_seconds = 0;
    };
    struct Close {
        void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
    };

    /// The offset counts from the start of the block.
    std::span<const std::uint8_t> bytes_at(std::size_t offset, std::size_t size) const {
        if (offset + size > block_size_) throw InputError("a block is shorter than its content");
        return {block_.data() + offset, size};
    }

    template <typename Number>
    Number number_at(std::size_t offset) const {
        std::array<std::uint8_t, sizeof(Number)> bytes;
        std::ranges::copy(bytes_at(offset, bytes.size()), bytes.begin());
        if (is_swapped_) std::ranges::reverse(bytes);
        return std::bit_cast<Number>(bytes);
    }

    /// Returns the block's type.
    std::optional<std::uint32_t> read_block() {
        constexpr std::uint32_t kByteOrder = 0x1a2b3c4d;
        constexpr std::size_t kLeast = 12;
        const std::size_t count = std::fread(block_.data(), 1, block_size_ = kLeast, file_.get());
        if (count == 0 && std::ferror(file_.get()) == 0) return std::nullopt;
        if (count < kLeast) throw InputError("truncated: the file ends within a block");
        if (number_at<std::uint32_t>(0) == kSection) {
            is_swapped_ ^= number_at<std::uint32_t>(8) != kByteOrder;
            if (number_at<std::uint32_t>(8) != kByteOrder) throw InputError("unknown file format");
            interfaces_.clear();
        }
        const auto size = number_at<std::uint32_t>(4);
        if (size < kLeast || size % 4 != 0 || size > kLongestBlock)
            throw InputError("a block claims {} bytes, where the limit is {}", size, kLongestBlock);
        block_.resize(std::max<std::size_t>(block_.size(), block_size_ = size));
        if (std::fread(block_.data() + kLeast, 1, size - kLeast, file_.get()) != size - kLeast)
            throw InputError("truncated: the file ends within a block");
        if (number_at<std::uint32_t>(size - 4) != size)
            throw InputError("a block's lengths disagree");
        block_size_ -= 4;
        return number_at<std::uint32_t>(0);
    }

    void add_interface() {
        constexpr std::uint16_t kResolution = 9;
        constexpr std::uint16_t kOffset = 14;
        if (interfaces_.size() == kMostInterfaces)
            throw InputError("more than the limit of {} interfaces", kMostInterfaces);
        Interface& added = interfaces_.emplace_back(
            Interface{number_at<std::uint16_t>(8), number_at<std::uint32_t>(12)});
        for (std::size_t at = 16; at + 4 <= block_size_;
             at += 4 + (number_at<std::uint16_t>(at + 2) + 3U) / 4 * 4) {
            const auto code = number_at<std::uint16_t>(at);
            if (code == kOffset) added.offset_seconds = number_at<std::uint64_t>(at + 4);
            if (code != kResolution) continue;
            const auto power = number_at<std::uint8_t>(at + 4);
            const double ticks = std::pow((power & 0x80U) != 0 ? 2 : 10, power & 0x7fU);
            if (ticks > 1e19) throw InputError("an interface's clock is too fine");
            added.ticks_per_second = static_cast<std::uint64_t>(ticks);
        }
    }

    const Interface& interface_at(std::size_t number) const {
        if (number >= interfaces_.size()) throw InputError("its interface is not described");
        return interfaces_[number];
    }

    std::optional<Record> take_block(std::uint32_t type) {
        if (type == kInterface) add_interface();
        if (type == kSimplePacket) {
            const Interface& first = interface_at(0);
            const auto size = number_at<std::uint32_t>(8);
            const auto kept = first.snap_length == 0 ? size : std::min(size, first.snap_length);
            return Record{bytes_at(12, kept), size, 0, {}, first.link_type};
        }
        if (type != kPacket && type != kOldPacket) return std::nullopt;
        const Interface& own = interface_at(type == kPacket ? number_at<std::uint32_t>(8)
                                                            : number_at<std::uint16_t>(8));
        const std::uint64_t ticks =
            std::uint64_t{number_at<std::uint32_t>(12)} << 32U | number_at<std::uint32_t>(16);
        const double tick = 1e9 / static_cast<double>(own.ticks_per_second);
        return Record{
            bytes_at(28, number_at<std::uint32_t>(20)),
            number_at<std::uint32_t>(24),
            static_cast<std::int64_t>(ticks / own.ticks_per_second + own.offset_seconds),
            Duration(std::llround(static_cast<double>(ticks % own.ticks_per_second) * tick)),
            own.link_type,
            static_cast<std::uint32_t>(&own - interfaces_.data())};
    }

    std::unique_ptr<std::FILE, Close> file_;
    std::vector<std::uint8_t> block_ = std::vector<std::uint8_t>(4096);
    std::size_t block_size_ = 0;
    bool is_swapped_ = false;
    std::vector<Interface> interfaces_;
};

}  // namespace

std::unique_ptr<CaptureFormat> open_pcapng(std::FILE* file) {
    return std::make_unique<Pcapng>(file);
}

}  // namespace rocegate::drivers
