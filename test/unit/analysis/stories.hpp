#pragma once

// Traffic for the analysis of flows, told frame by frame.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "analysis/rows.hpp"
#include "base/random.hpp"

namespace rocegate::analysis_test {

using namespace std::chrono_literals;
using testing::HasSubstr;
using wire::Digest;

inline const wire::IpAddress asker_address = *wire::IpAddress::parse("192.0.2.1");
inline const wire::IpAddress answerer_address = *wire::IpAddress::parse("192.0.2.2");

/// Each word is a frame: a number is a SEND with that PSN, and a letter in front makes it a READ of
/// three packets (R), a large SEND (B), an ACK (a), a sequence NAK (n), an RNR NAK (r), or a READ's
/// first, middle or last response (f, m, l). "+N" lets N microseconds pass, and "qN" chooses a QP.
inline std::vector<Digest> frames_of(const std::string& story, std::uint32_t first_psn = 100) {
    const std::map<char, std::pair<std::uint8_t, std::uint32_t>> kinds{
        {'R', {IBV_OPCODE_RC_RDMA_READ_REQUEST, 3072}},
        {'a', {IBV_OPCODE_RC_ACKNOWLEDGE, wire::Aeth::kAck}},
        {'n', {IBV_OPCODE_RC_ACKNOWLEDGE, wire::Aeth::kSequenceError}},
        {'r', {IBV_OPCODE_RC_ACKNOWLEDGE, wire::Aeth::kRnrNak | 15}},
        {'f', {IBV_OPCODE_RC_RDMA_READ_RESPONSE_FIRST, 0}},
        {'m', {IBV_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE, 0}},
        {'l', {IBV_OPCODE_RC_RDMA_READ_RESPONSE_LAST, 0}}};
    std::vector<Digest> frames;
    std::istringstream words(story);
    Time now(1s);
    std::uint32_t qp = 0;
    for (std::string word; words >> word;) {
        const char letter = word[0];
        const auto value =
            static_cast<std::uint32_t>(std::stoi(word.substr(std::isdigit(letter) != 0 ? 0 : 1)));
        if (letter == '+') now += 1us * value;
        if (letter == 'q') qp = value;
        if (letter == '+' || letter == 'q') continue;
        const bool is_answer = std::islower(letter) != 0;
        Digest& frame = frames.emplace_back(Digest{is_answer ? answerer_address : asker_address,
                                                   is_answer ? asker_address : answerer_address});
        frame.qpn = wire::Qpn{(is_answer ? 0x200 : 0x100) + qp};
        frame.time = now += 10us;
        frame.psn_word = (is_answer ? 0 : 1U << 31U) | ((first_psn + value) & wire::kPsnMask);
        frame.opcode = IBV_OPCODE_RC_SEND_ONLY;
        if (kinds.contains(letter)) std::tie(frame.opcode, frame.detail) = kinds.at(letter);
        frame.payload_size = letter == 'B'             ? 4096
                             : !kinds.contains(letter) ? 64
                             : frame.detail == 0       ? 1024
                                                       : 0;
        frame.size = frame.payload_size + 58;
    }
    return frames;
}

inline std::vector<Digest> with_ip_ids(std::vector<Digest> frames) {
    for (std::uint16_t id = 65530; Digest & frame : frames) frame.ip_id = ++id;
    return frames;
}

struct Report {
    explicit Report(analysis::Snapshot snapshot) {
        snapshot.visit_rows(nullptr, [&](const Json& row) {
            rows.push_back(row);
            for (const Json& finding : row.at("findings")) {
                evidence[finding.at("kind")] += finding.at("evidence").get<std::string>();
            }
        });
    }

    std::string kinds() const {
        std::string text;
        for (const auto& entry : evidence) text += (text.empty() ? "" : " ") + entry.first;
        return text;
    }

    std::vector<Json> rows;
    std::map<std::string, std::string> evidence;  // by kind
};

/// Each list is a file of its own, with a name of one letter.
inline Report report_of(const std::vector<std::vector<Digest>>& files) {
    std::multimap<Time, std::pair<Digest, std::uint32_t>> merged;
    for (std::uint32_t source = 0; source < files.size(); ++source) {
        for (const Digest& frame : files[source])
            merged.emplace(frame.time, std::pair(frame, source));
    }
    analysis::Points points(1024);
    for (const auto& entry : merged) points.add(entry.second.first, nullptr, entry.second.second);
    return Report(analysis::Snapshot(points, {"A", "B", "C"}));
}

inline std::vector<Digest> later(std::vector<Digest> frames, Duration delay) {
    for (Digest& frame : frames) frame.time += delay;
    return frames;
}

}  // namespace rocegate::analysis_test
