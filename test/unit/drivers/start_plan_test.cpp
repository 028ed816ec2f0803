#include "drivers/eal/start_plan.hpp"

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "base/pages.hpp"
#include "drivers/port/driver_traits.hpp"
#include "test/unit/support/mock_machine.hpp"

namespace rocegate::test {
namespace {

class StartPlanTest : public testing::Test, protected MockMachine {
protected:
    std::string arguments(const std::string& ports, const std::string& eal = "") const {
        return fmt::format("{}", fmt::join(plan(ports, eal).arguments, " "));
    }
    /// The workers' CPUs, the control thread's and the management threads'.
    std::string cores(const std::string& ports, const std::string& eal,
                      unsigned workers = 1) const {
        const drivers::CorePlan made = plan(ports, eal, workers).cores;
        return fmt::format("{} {} {}", drivers::to_cpu_list(made.worker_cpus()),
                           drivers::to_cpu_list(made.control),
                           drivers::to_cpu_list(made.management));
    }
};

TEST_F(StartPlanTest, OwnArgumentsAddToTheDefaults) {
    EXPECT_EQ(arguments("01:00.0,a=1"),
              "--lcores 0@(10),1@(11) -a 0000:01:00.0,a=1 --no-shconf --in-memory");
    for (const char* eal : {"-l 0-1", "-l0-1", "--lcores=0,1", "--lcore 0,1", "-c 0x3"}) {
        EXPECT_EQ(arguments("01:00.0,a=1", eal),
                  std::string("-a 0000:01:00.0,a=1 --no-shconf --in-memory ") + eal);
    }
    EXPECT_THAT(arguments("net_null0", "--log-level 8"),
                testing::MatchesRegex(
                    "--lcores .* --no-pci --no-shconf --no-huge -m [0-9]+ --log-level 8"));
    EXPECT_EQ(arguments("net_null0", "-l 0 --no-huge --no-pci -m 512"),
              "--no-shconf -l 0 --no-huge --no-pci -m 512");
}

TEST_F(StartPlanTest, DefaultsThatWouldConflictAreLeftOut) {
    for (const char* eal : {"--legacy-mem", "--huge-dir /mnt", "--huge-unlink=never",
                            "--file-prefix a", "--proc-type=primary", "--no-huge"})
        EXPECT_THAT(arguments(kLeft, eal), testing::Not(testing::HasSubstr("--in-memory"))) << eal;
    EXPECT_EQ(arguments("net_null0", "-l 0 --socket-mem 64"),
              "--no-pci --no-shconf --in-memory -l 0 --socket-mem 64");
}

TEST_F(StartPlanTest, EachNicIsAllowedOnceWithAllItsArguments) {
    EXPECT_EQ(arguments("01:00.0,a=1", "-l 0 -a 0000:01:00.0,b=2 --allow=02:00.0"),
              "-a 0000:01:00.0,a=1,b=2 -a 0000:02:00.0 --no-shconf --in-memory -l 0");
    EXPECT_EQ(arguments(kLeft, "-l 0 -b 02:00.0"), "-a 0000:01:00.0 --no-shconf --in-memory -l 0");
    EXPECT_THAT(arguments("net_bonding0,mode=2,member=01:00.0,member=0000:02:00.0"),
                testing::HasSubstr("-a 0000:01:00.0 -a 0000:02:00.0"));
    EXPECT_THROW(plan(kLeft, "-b 01:00.0"), InputError);
    EXPECT_THROW(plan(kLeft, "--no-pci"), InputError);
}

TEST_F(StartPlanTest, RepresentorsArePortsOfTheirOwn) {
    const std::string ports =
        "01:00.0 01:00.0,representor=vf0,a=1 net_0000:01:00.0_representor_1 "
        "01:00.0_representor_sf2";
    std::vector<std::string> representors;
    for (const drivers::PortSpec& port : plan(ports).ports)
        representors.push_back(port.representor);
    EXPECT_THAT(representors, testing::ElementsAre("", "vf0", "1", "sf2"));
    EXPECT_THAT(arguments(ports), testing::HasSubstr("-a 0000:01:00.0,a=1,representor=[0,1] --no"));
    EXPECT_THROW(plan("01:00.0,representor=vf0 b=01:00.0_representor_vf0"), InputError);
}

TEST_F(StartPlanTest, OnlyTheSubfunctionsThatAreNamedAreOpened) {
    write(pci(kRight) + "/numa_node", "1");
    write(pci(kRight) + "/mlx5_core.sf.2/sfnum", "2");
    link("/sys/bus/auxiliary/devices/mlx5_core.sf.2", pci(kRight) + "/mlx5_core.sf.2");
    write(RTE_EAL_PMD_PATH "/librte_bus_auxiliary.so.1", "");
    for (const char* port : {"mlx5_core.sf.2", "auxiliary:mlx5_core.sf.2"}) {
        EXPECT_THAT(arguments(port), testing::HasSubstr("-a auxiliary:mlx5_core.sf.2 "));
        EXPECT_EQ(plan(port).node, 1);
    }
    EXPECT_THAT(arguments("net_null0"), testing::HasSubstr("-a auxiliary: "));
    EXPECT_THROW(plan("mlx5_core.sf.3"), InputError);
}

TEST_F(StartPlanTest, PinnedThreadsGetWholeCoresOnTheNicsNode) {
    EXPECT_EQ(cores(kLeft, "", 2), "10-11 9 0-1,4-8,12-15");
    EXPECT_EQ(cores("net_null0", "", 2), "0-15 0-15 0-15");
    set_process(0, "0", "0-1");
    EXPECT_EQ(cores(kLeft, ""), "1 0 0");
    EXPECT_EQ(cores(kLeft, "", 2), "0-1 0-1 0-1");
}

TEST_F(StartPlanTest, TheControlThreadLeavesTheCoresThatTheUserGaveToWorkers) {
    set_process(0, "0", "0-3");
    EXPECT_EQ(cores(kLeft, "-l 1-3"), "2-3 1 0");
    EXPECT_EQ(cores(kLeft, "-c e --main-lcore 3"), "1-2 3 0");
    EXPECT_EQ(cores(kLeft, "--lcores 0@(0,1),1@1"), "1 0 2-3");
    EXPECT_EQ(cores(kLeft, "-l 3"), "3 2 0-1");
    EXPECT_EQ(cores(kLeft, "-l 0-3 -S 3"), "1-2 0 3");
}

TEST(RingSizes, CoverANapAtTheLinksSpeed) {
    drivers::PortNeeds needs{.naps = true};
    EXPECT_EQ(rings_for(needs, 1'000, 1).rx_descriptors, 1024);
    EXPECT_EQ(rings_for(needs, 10'000, 1).rx_descriptors, 4096);
    EXPECT_EQ(rings_for(needs, 100'000, 1).rx_descriptors, 8192);
    EXPECT_EQ(rings_for(drivers::PortNeeds{}, 100'000, 1).rx_descriptors, 1024);
    needs.options.rx_descriptors = 512;
    EXPECT_EQ(rings_for(needs, 100'000, 1).rx_descriptors, 512);
}

TEST(DriverTraits, GoByTheNamesThatDpdkReports) {
    EXPECT_TRUE(drivers::traits_of("mlx5_pci").has_costly_depth);
    EXPECT_TRUE(drivers::traits_of("mlx5_auxiliary").has_kernel_mtu);
    EXPECT_TRUE(drivers::traits_of("net_bnxt").has_aggregation_ring);
    EXPECT_NE(drivers::traits_of("net_ixgbe").pfc_advice,
              drivers::traits_of("net_ixgbe_vf").pfc_advice);
    EXPECT_FALSE(drivers::traits_of("net_af_packet").has_kernel_mtu);
}

TEST(PrefaultedPages, AreOnlyThoseMadeInTheScope) {
    const auto is_resident = [](const Pages& pages) {
        unsigned char state = 0;
        return mincore(pages.data(), 1, &state) == 0 && (state & 1U) != 0;
    };
    {
        const PrefaultPages scope(true);
        EXPECT_TRUE(is_resident(Pages(100)));
    }
    EXPECT_FALSE(is_resident(Pages(100)));
}

}  // namespace
}  // namespace rocegate::test
