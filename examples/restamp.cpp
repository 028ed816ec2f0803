// Builds a RoCEv2 frame, moves it to another partition, and checks it.

#include <cstdio>
#include <rocegate/roce.hpp>

namespace roce = rocegate::roce;

int main() {
    const std::array<std::uint8_t, 5> hello{'h', 'e', 'l', 'l', 'o'};
    const std::vector<std::uint8_t> sent = roce::build({
        .source = *roce::parse_gid("192.0.2.1"),
        .destination = *roce::parse_gid("192.0.2.2"),
        .destination_qp = 0x11,
        .payload = hello,
    });

    auto [form, packet] = roce::parse(sent);
    if (form != roce::Form::roce || !roce::verify_icrc(sent)) return 1;
    packet.pkey = 0x0010;
    const std::vector<std::uint8_t> passed_on = roce::build(packet);

    const std::array<std::uint16_t, 2> receivers_keys{0xffff, 0x8010};
    std::printf("QP %#x, ICRC %08x, P_Key index %zu\n", packet.destination_qp,
                *roce::compute_icrc(passed_on), *roce::pkey_index(receivers_keys, packet.pkey));
}
