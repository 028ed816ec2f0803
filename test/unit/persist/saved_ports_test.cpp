// The files about ports in a state directory, and that directory's default place.

#include <gmock/gmock.h>

#include "persist/port_files.hpp"
#include "runtime/default_state.hpp"
#include "test/unit/support/mock_machine.hpp"

namespace rocegate::test {
namespace {

class SavedPortsTest : public testing::Test, protected MockMachine {};

TEST_F(SavedPortsTest, PortsAreSavedWhileTheRecordsAreStillBehind) {
    write("/state/connections", "");
    persist::PortFileWriter writer(host().locate("/state/connections"));
    const persist::PortFiles before{{"up", "red"}, "[red]"};
    writer.write_before_records(before);
    writer.write_after_records(before);

    const persist::PortFiles after{{"up", "blue"}, "[blue]"};
    writer.write_before_records(after);
    EXPECT_EQ(host().read("/state/added-ports"), "[blue]");
    EXPECT_EQ(host().read("/state/port-names"), R"(["up"])");
    writer.write_after_records(after);
    EXPECT_EQ(host().read("/state/port-names"), R"(["up","blue"])");
}

TEST_F(SavedPortsTest, OnlyTheMainNamespaceKeepsItsFolderAcrossAReboot) {
    unsetenv("STATE_DIRECTORY");
    const auto folder_at_boot = [&](const char* boot) {
        write("/proc/sys/kernel/random/boot_id", boot);
        runtime::Options options;
        options.ports.ports = {kLeft, kRight};
        return runtime::DefaultState::of(options, "policy.toml", std::nullopt, host())
            .value()
            .folder;
    };
    EXPECT_NE(folder_at_boot("1"), folder_at_boot("2"));
    write("/proc/sys/net/core/netdev_max_backlog", "1000");
    const std::filesystem::path first = folder_at_boot("1");
    EXPECT_EQ(first, folder_at_boot("2"));
    // Another name would lose every user's state at an upgrade.
    EXPECT_EQ(first.filename(), "f8d6f8fba23ad0717e53039e86902dd8");
}

}  // namespace
}  // namespace rocegate::test
