#include <gmock/gmock.h>

#include "drivers/checks/checks.hpp"
#include "test/unit/support/mock_machine.hpp"

namespace rocegate::test {
namespace {

class DoctorTest : public testing::Test, protected MockMachine {
protected:
    using Level = drivers::Finding::Level;

    /// Expects exactly one warning or failure, whose message or cure has each of `words`.
    void expect(Level level, const std::string& check, const std::vector<std::string>& words,
                const std::string& eal = "") const {
        const drivers::Findings found = problems(eal);
        ASSERT_EQ(found.size(), 1) << (found.empty() ? "" : found.back().text());
        EXPECT_EQ(found[0].level, level);
        EXPECT_EQ(found[0].check, check);
        EXPECT_NE(found[0].cure, "");
        for (const std::string& each : words)
            EXPECT_THAT(found[0].text(), testing::HasSubstr(each));
    }

    drivers::Findings problems(const std::string& eal = "") const {
        drivers::Findings found = check_all(host(), plan("left=01:00.0", eal));
        std::erase_if(found, [](const auto& each) { return each.level < Level::warning; });
        return found;
    }

    /// With the service's capabilities.
    void become_the_service() const { set_process(64999, "7000", "0-15"); }

    const std::string left_ = pci(kLeft);
};

TEST_F(DoctorTest, AReadyMachineHasNoProblems) {
    EXPECT_THAT(problems(), testing::IsEmpty());
}

TEST_F(DoctorTest, SpeaksOfTheIommuOnlyWhereThereIsANicOnPci) {
    drivers::Findings found;
    check_iommu(host(), found);
    EXPECT_THAT(found, testing::IsEmpty());
    write(left_ + "/class", "0x020000");
    check_iommu(host(), found);
    EXPECT_EQ(found.size(), 1U);
}

TEST_F(DoctorTest, FindsTheWrongKernelDriver) {
    bind(kLeft, "ice");
    write(left_ + "/net/eth1/mtu", "1500");
    expect(Level::failure, "binding",
           {"port \"left\"", "driver ice", "modprobe vfio-pci", "ip link set eth1 down",
            "-b vfio-pci 0000:01:00.0"});
    remove(left_ + "/driver");
    expect(Level::failure, "binding", {"no driver"});
    bind(kLeft, "uio_pci_generic");
    expect(Level::warning, "binding", {"no IOMMU"});
}

TEST_F(DoctorTest, FindsThatTheIommuIsOff) {
    remove(left_ + "/iommu_group");
    expect(Level::failure, "iommu", {"intel_iommu=on", "update-grub"});
    write("/proc/cmdline", "quiet intel_iommu=on");
    expect(Level::failure, "iommu", {"--firmware-setup"});
}

TEST_F(DoctorTest, FindsASharedGroup) {
    add_nic("0000:01:00.1", 1);
    bind("0000:01:00.1", "pcieport");
    EXPECT_THAT(problems(), testing::IsEmpty());
    bind("0000:01:00.1", "ice");
    expect(Level::failure, "iommu", {"group 1", "-b vfio-pci 0000:01:00.1"});
}

TEST_F(DoctorTest, FindsAMissingPmd) {
    write(left_ + "/vendor", "0x14e4");
    expect(Level::failure, "pmd", {"14e4:1592", "apt install librte-net-bnxt"});
    add_pmd("bnxt", 0x14e4, 0x1592);
    EXPECT_THAT(problems(), testing::IsEmpty());
}

TEST_F(DoctorTest, KnowsThatNvidiaKeepsItsKernelDriver) {
    write(left_ + "/vendor", "0x15b3");
    add_pmd("mlx5", 0x15b3, 0x1592);
    remove(left_ + "/iommu_group");
    expect(Level::failure, "binding", {"-b mlx5_core"});
    bind(kLeft, "mlx5_core");
    expect(Level::failure, "binding", {"mlx5_ib"});
    write(left_ + "/infiniband_verbs/uverbs0/dev", "");
    write("/dev/infiniband/uverbs0", "", 0666);
    EXPECT_THAT(problems(), testing::IsEmpty());
}

TEST_F(DoctorTest, CountsHugepagesOnTheNicsNode) {
    set_hugepages(4, 512);
    expect(Level::failure, "hugepages", {"8 MiB", "node0/hugepages/hugepages-2048kB/nr_hugepages"});
    set_hugepages(0, 0);
    expect(Level::failure, "hugepages", {"small pages"});
    expect(Level::warning, "hugepages", {"--no-huge"}, "--no-huge");
}

TEST_F(DoctorTest, ItsCureForHugepagesIsEnough) {
    set_hugepages(4, 0);
    const std::string cure = problems().at(0).cure;
    set_hugepages(static_cast<unsigned>(std::stoul(cure.substr(cure.find(' ')))), 0);
    EXPECT_GE(host().free_hugepage_bytes(0), plan(kLeft).memory.at(0).most);
}

TEST_F(DoctorTest, ChecksTheRightsOfAnOrdinaryUser) {
    become_the_service();
    expect(Level::failure, "permissions", {"chown rocegate /dev/vfio/1"});
    set_mode("/dev/vfio/1", 0666);
    EXPECT_THAT(problems(), testing::IsEmpty());
    expect(Level::failure, "hugepage_mount", {"mount -t hugetlbfs"}, "--file-prefix a");
    write("/proc/mounts", "hugetlbfs /dev/hugepages hugetlbfs rw 0 0");
    write("/dev/hugepages/other", "");
    expect(Level::failure, "hugepage_mount", {"chown rocegate /dev/hugepages"}, "--file-prefix a");
    set_process(64999, "0", "0-15");
    expect(Level::failure, "memlock", {"8 MiB", "--memlock=unlimited"});
}

TEST_F(DoctorTest, ChecksTheGatewaysOwnFiles) {
    become_the_service();
    write("/etc/key", "", 0600);
    set_mode("/", 0755);
    set_mode("/etc", 0755);
    EXPECT_EQ(check_readable(host(), "/etc/passwd").level, Level::ok);
    EXPECT_EQ(check_readable(host(), "/etc/key").level, Level::failure);
    EXPECT_EQ(check_readable(host(), "/etc/absent").level, Level::failure);
    EXPECT_EQ(check_writable(host(), "/etc/state").level, Level::failure);
    set_mode("/etc", 0777);
    EXPECT_EQ(check_writable(host(), "/etc/state").level, Level::ok);
    set_mode("/etc", 0700);
    EXPECT_THAT(check_readable(host(), "/etc/passwd").message, testing::HasSubstr("enter /etc"));
}

TEST_F(DoctorTest, FindsBadCores) {
    expect(Level::failure, "cores", {"CPU 16", "0-15"}, "-l 0,16");
    expect(Level::warning, "siblings", {"CPU 1,9"}, "-l 0,1,9");
    expect(Level::warning, "numa", {"node 0", "CPU 5", "-l 10-11"}, "-l 4-5");
    expect(Level::warning, "cores", {"shares its CPU"}, "--lcores 0@0,(1,2)@1");
}

TEST_F(DoctorTest, AdvisesIsolation) {
    const auto isolation = [&] { return check_all(host(), plan(kLeft, "-l 1-3")).back(); };
    write("/sys/devices/system/cpu/isolated", "3");
    EXPECT_THAT(isolation().cure, testing::HasSubstr("isolcpus=2-3"));
    write("/sys/devices/system/cpu/isolated", "2-3");
    EXPECT_EQ(isolation().level, Level::ok);
}

TEST_F(DoctorTest, FindsANarrowSlot) {
    write(left_ + "/current_link_width", "4");
    expect(Level::warning, "pcie", {"x4 at 16 GT/s", "x16"});
}

}  // namespace
}  // namespace rocegate::test
