#include <gmock/gmock.h>

#include <fstream>

#include "base/error.hpp"
#include "fleet/location.hpp"
#include "ha/key_file.hpp"

namespace rocegate::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Secrets, AGroupsKeyIsLongAndPrivate) {
    namespace fs = std::filesystem;
    const fs::path path = testing::TempDir() + "group-key-" + std::to_string(getpid());
    const auto read = [&](const char* text, unsigned mode) {
        std::ofstream(path) << text;
        fs::permissions(path, fs::perms{mode});
        return ha::read_key_file(path);
    };
    EXPECT_EQ(read("0123456789abcdef\r\n", 0640).length(), 16U);
    EXPECT_THAT([&] { read("0123456789abcde\n", 0600); },
                ThrowsMessage<InputError>(HasSubstr("openssl rand")));
    EXPECT_THAT([&] { read("0123456789abcdef", 0604); },
                ThrowsMessage<InputError>(HasSubstr("chmod o-r")));
    fs::remove(path);
}

// A Location only reads its URL, and connects to nothing.
TEST(Secrets, APasswordGoesInTheClearOnlyToLoopback) {
    const fleet::Credentials login{"user", "/dev/null"};
    for (const char* url : {"etcd://127.0.0.2:1,[::1]:1,LocalHost:1/k", "etcds://192.0.2.1:1/k"})
        EXPECT_NO_THROW(fleet::Location(url, login)) << url;
    for (const char* url : {"etcd://127.0.0.1:1,192.0.2.1:1/k", "etcd://[2001:db8::1]:1/k",
                            "etcd://127.0.0.1.example:1/k"}) {
        EXPECT_THAT([&] { return fleet::Location(url, login); },
                    ThrowsMessage<InputError>(HasSubstr("in the clear")));
    }
}

}  // namespace
}  // namespace rocegate::test
