#include "base/arguments.hpp"

#include <gtest/gtest.h>

namespace rocegate {
namespace {

TEST(Arguments, AHostAndItsPort) {
    for (const auto& [text, host, port] : {std::tuple("etcd-1:2379", "etcd-1", 2379),
                                           {"[2001:db8::1]:65535", "2001:db8::1", 65535},
                                           {"[fe80::1%eth0]:1", "fe80::1%eth0", 1},
                                           {":9100", "", 9100},
                                           {"0", "", 0}}) {
        const auto parsed = HostAndPort::parse(text);
        ASSERT_TRUE(parsed) << text;
        EXPECT_EQ(parsed->host, host);
        EXPECT_EQ(parsed->port, port);
        EXPECT_TRUE(parsed->host.empty() || parsed->to_string() == text) << text;
    }
    for (const char* text : {"", "host", "host:", "host:65536", "host:-1", "host:80x", "[::1]",
                             "[::1:80", "user@host:80"})
        EXPECT_FALSE(HostAndPort::parse(text)) << text;
}

TEST(Arguments, ANameAndItsValue) {
    using Name = std::optional<std::string>;
    for (const auto& [text, name, value] : {std::tuple("left=10,20", Name("left"), "10,20"),
                                            {" left =10", "left", "10"},
                                            {"a=net_pcap0,rx_pcap=f", "a", "net_pcap0,rx_pcap=f"},
                                            {"net_pcap0,rx_pcap=f", {}, "net_pcap0,rx_pcap=f"},
                                            {"=10", "", "10"},
                                            {"", {}, ""}}) {
        EXPECT_EQ(NamedValue(text).name, name) << text;
        EXPECT_EQ(NamedValue(text).value, value) << text;
    }
}

}  // namespace
}  // namespace rocegate
