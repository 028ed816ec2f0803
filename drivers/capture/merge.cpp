#include "drivers/capture/merge.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

namespace rocegate::drivers {

MergedCaptures::MergedCaptures(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
        Source source{path};
        try {
            source.reader = std::make_unique<CaptureReader>(path);
        } catch (const UnopenedFile&) {
            throw;  // a mistyped name is better mended before a long read
        } catch (const EmptyFile& error) {
            empty_files_.emplace_back(error.what());
        } catch (const InputError& error) {
            damage_.emplace_back(error.what());
        }
        if (source.reader) add(std::move(source));
    }
    if (!waiting_.empty()) return;
    if (opened_ == 0) damage_.insert(damage_.end(), empty_files_.begin(), empty_files_.end());
    throw_if_damaged();
}

void MergedCaptures::add(Source source) {
    std::error_code is_no_file;
    const std::uint64_t size = std::filesystem::file_size(source.path, is_no_file);
    const bool can_reopen = !is_no_file && source.path != "-";
    total_bytes_ = can_reopen && total_bytes_ ? std::optional(*total_bytes_ + size) : std::nullopt;
    ++opened_;
    if (!advance(source)) return;
    const std::pair key(source.record->time, opened_);
    if (can_reopen) source = {source.path};
    waiting_.emplace(key, std::move(source));
}

bool MergedCaptures::advance(Source& source) {
    try {
        if (!source.reader) source.reader = std::make_unique<CaptureReader>(source.path);
        source.record = source.reader->next();
        return source.record != nullptr;
    } catch (const InputError& error) {
        damage_.emplace_back(error.what());
        return false;
    }
}

const CaptureReader::Record* MergedCaptures::next() {
    if (current_) {
        Source& source = current_.mapped();
        if (advance(source)) {
            current_.key().first = source.record->time;
            if (waiting_.empty() || current_.key() < waiting_.begin()->first) return source.record;
            waiting_.insert(std::move(current_));
        } else {
            finished_bytes_ += source.reader->bytes_read();
        }
        current_ = {};
    }
    while (!waiting_.empty()) {
        current_ = waiting_.extract(waiting_.begin());
        Source& source = current_.mapped();
        if (source.reader || advance(source)) return source.record;
    }
    return nullptr;
}

void MergedCaptures::throw_if_damaged() const {
    if (!damage_.empty()) throw InputError("{}", fmt::join(damage_, "; "));
}

std::optional<double> MergedCaptures::progress() const {
    if (!total_bytes_) return std::nullopt;
    std::uint64_t bytes = finished_bytes_ + current().bytes_read();
    for (const auto& [key, source] : waiting_)
        bytes += source.reader ? source.reader->bytes_read() : 0;
    return static_cast<double>(bytes) / static_cast<double>(*total_bytes_);
}

}  // namespace rocegate::drivers
