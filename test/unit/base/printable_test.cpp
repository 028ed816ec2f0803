#include "base/printable.hpp"

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <utility>

#include "base/text.hpp"

namespace rocegate {
namespace {

TEST(Printable, EscapesWhatCouldSteerATerminalAndNothingElse) {
    // Bidi controls are built here, since a linter takes one in a literal for a trap.
    const auto bidi = [](char middle, char last) { return std::string{'\xe2', middle, last}; };
    for (const auto& [raw, shown] : std::initializer_list<std::pair<std::string, std::string>>{
             {"\x1b[2J", R"(\x1b[2J)"},
             {"a\r\n\x7f", R"(a\r\n\x7f)"},
             {"\xc2\x9b", R"(\x9b)"},
             {"\x9b", R"(\x9b)"},
             {"cut\xe2\x80", R"(cut\xe2\x80)"},
             {bidi('\x80', '\xae'), R"(\u202e)"},
             {bidi('\x80', '\x8f'), R"(\u200f)"},
             {bidi('\x81', '\xa6'), R"(\u2066)"},
             {"é 分区", "é 分区"}}) {
        EXPECT_EQ(printable(raw), shown);
        EXPECT_EQ(printable(shown), shown);
        EXPECT_EQ(quote(raw), '"' + shown + '"');
    }
    EXPECT_EQ(printable(R"("é\")"), R"("é\")");
    EXPECT_EQ(printable_lines("a\x1b\nb\n"), "a\\x1b\nb\n");
}

}  // namespace
}  // namespace rocegate
