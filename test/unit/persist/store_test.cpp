#include "persist/store.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "base/text.hpp"

namespace rocegate::persist {
namespace {

namespace fs = std::filesystem;
using conntrack::Header;
using conntrack::kFormatVersion;
using testing::ElementsAre;
using testing::HasSubstr;

class StateFile : public testing::Test {
protected:
    ~StateFile() override { fs::remove_all(folder); }

    static Update pinned(RecordId id) {
        SavedConnection saved{SavedConnection::Kind::pinned};
        saved.connection.ends[1].qpn = wire::Qpn{id};
        return {wire::big_endian(id), encode(saved)};
    }
    static Update removal(RecordId id) { return {wire::big_endian(id), encode(SavedConnection{})}; }

    void save(const std::vector<Update>& updates) {
        Store store(folder);
        store.stage(updates);
        store.write();
    }

    /// The responders' QP numbers.
    std::vector<RecordId> load() {
        std::vector<RecordId> numbers;
        damage =
            Store(folder).load([&](std::span<const SavedConnection> some, std::span<RecordId> ids) {
                for (std::size_t i = 0; i < some.size(); ++i) {
                    saved_list.push_back(some[i]);
                    numbers.push_back(ids[i] = number(some[i].connection.ends[1].qpn));
                }
            });
        return numbers;
    }

    fs::path folder = fs::temp_directory_path() / ("rocegate-" + std::to_string(getpid()));
    fs::path file = folder / "connections";
    std::vector<SavedConnection> saved_list;
    std::string damage;
};

TEST(SavedNetwork, ItsIdNeverChanges) {
    EXPECT_EQ(number(wire::network_named("red")), 0xbbb21259ddU);
    EXPECT_EQ(wire::network_named("default"), wire::NetworkId::standard);
}

TEST_F(StateFile, AConnectionFindsItsTunnelOrCarriesOnWithoutIt) {
    SavedConnection saved{SavedConnection::Kind::connection};
    saved.connection.state = cm::State::established;
    saved.connection.network = wire::network_named("red");
    saved.connection.ends[1].qpn = wire::Qpn{4};
    saved.tunnel = {.vni = 5000};
    const Update connection{wire::big_endian(RecordId{4}), encode(saved)};
    const conntrack::SavedTunnel tunnel{conntrack::SavedTunnel::owner_of(saved.connection),
                                        {.vni = 5000}};
    save({{connection.id, encode(tunnel)}, connection});
    load();
    save({connection});
    load();
    ASSERT_EQ(saved_list.size(), 2U);
    EXPECT_EQ(saved_list[0].connection.vni, 5000U);
    EXPECT_FALSE(saved_list[1].tunnel);
    EXPECT_EQ(saved_list[1].connection.network, saved.connection.network);

    save({{connection.id, encode(tunnel)}, connection, removal(4), pinned(7), pinned(9)});
    EXPECT_THAT(load(), testing::UnorderedElementsAre(7, 9));
    EXPECT_EQ(fs::file_size(file), 3 * sizeof(Record));
}

TEST_F(StateFile, TheSampleOfFormat1OpensWhole) {
    fs::create_directory(folder);
    fs::copy(ROCEGATE_SOURCE_DIR "/test/data/state/1", file);
    load();
    EXPECT_EQ(damage, "");
    ASSERT_EQ(saved_list.size(), 4U);
    const auto of = [&](SavedConnection::Kind kind) {
        return *std::ranges::find(saved_list, kind, &SavedConnection::kind);
    };
    const cm::Connection connection = of(SavedConnection::Kind::connection).connection;
    EXPECT_EQ(connection.state, cm::State::established);
    EXPECT_EQ(connection.partition, 0x10);
    EXPECT_EQ(connection.ends[0].address.to_string(), "192.0.2.1");
    EXPECT_EQ(connection.ends[1].guid.value, 0x000000fffe000002U);
    EXPECT_EQ(connection.ends[1].qpn, wire::Qpn{0x14});
    EXPECT_EQ(wire::port_of_service(connection.service), 7174);
    EXPECT_EQ(of(SavedConnection::Kind::resolved).qkey, 0x01234567U);
    EXPECT_EQ(of(SavedConnection::Kind::way_back).claims, (std::array{false, false}));
    EXPECT_EQ(of(SavedConnection::Kind::pinned).connection.ends[1].address.to_string(),
              "2001:db8::2");
    const std::string bytes = read_text_file(file);
    for (const SavedConnection& saved : saved_list) {
        const Record again = encode(saved);
        EXPECT_NE(bytes.find(std::string(again.begin(), again.end())), std::string::npos);
    }
}

TEST_F(StateFile, TheSampleWithNetworksAndTunnelsOpensWhole) {
    fs::create_directory(folder);
    fs::copy(ROCEGATE_SOURCE_DIR "/test/data/state/24c9444-networks", file);
    ASSERT_THAT(load(), testing::UnorderedElementsAre(5, 6, 7, 8));
    EXPECT_EQ(damage, "");
    for (const SavedConnection& saved : saved_list) {
        const RecordId qpn = number(saved.connection.ends[1].qpn);
        EXPECT_EQ(saved.kind == SavedConnection::Kind::pinned, qpn == 8);
        EXPECT_EQ(saved.connection.network, wire::network_named(qpn < 7 ? "red" : "blue"));
        EXPECT_EQ(saved.tunnel ? saved.tunnel->vni : 0, qpn == 6 ? 5000U : qpn == 7 ? 6000U : 0U);
    }
}

TEST_F(StateFile, PlacesAreUsedAgain) {
    save({pinned(2), pinned(3), removal(2), pinned(4), pinned(3), removal(9)});
    EXPECT_THAT(load(), ElementsAre(4, 3));
    EXPECT_EQ(fs::file_size(file), 3 * sizeof(Record));
}

TEST_F(StateFile, AnyDamageIsReportedAndKeptAndBringsNothingBack) {
    save({pinned(2), pinned(3), pinned(4), removal(3)});
    const std::string good = read_text_file(file);
    for (std::size_t byte = 0; byte < good.size(); byte += 7) {
        std::string flipped = good;
        flipped[byte] = static_cast<char>(flipped[byte] ^ 0x10);
        for (const std::string& bad :
             {flipped, good.substr(0, byte), good.substr(0, byte / 128 * 128),
              good.substr(0, byte) + std::string(good.size() - byte, '\0')}) {
            std::ofstream(file) << bad;
            const std::vector<RecordId> left = load();
            EXPECT_THAT(left, testing::IsSubsetOf({2U, 4U})) << byte;
            const bool is_sound = bad.size() >= 256 && bad.compare(128, 128, good, 128, 128) == 0;
            EXPECT_EQ(std::ranges::count(left, 2U), is_sound ? 1 : 0) << byte;
            EXPECT_THAT(damage, HasSubstr("kept as connections.damaged-1")) << byte;
            EXPECT_EQ(read_text_file(folder / "connections.damaged-1"), bad);
            fs::remove(folder / "connections.damaged-1");
        }
    }
}

TEST_F(StateFile, ANewerFormatIsKeptAside) {
    fs::create_directory(folder);
    const Record header = encode(Header{kFormatVersion + 1});
    std::ofstream(file) << std::string(header.begin(), header.end());
    load();
    EXPECT_THAT(damage, HasSubstr("format 2 is unknown"));
}

TEST_F(StateFile, NoBadBitInTheHeaderLosesARecordOrHidesANewerFormat) {
    save({pinned(2)});
    const std::string records = read_text_file(file).substr(sizeof(Record));
    for (const std::uint32_t version : {kFormatVersion, kFormatVersion + 1, kFormatVersion + 2}) {
        // The reserved bytes, from 24 on, are all alike.
        for (std::size_t bit = 0; bit < 25 * 8; ++bit) {
            Record header = encode(Header{version, 1});
            header[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
            std::ofstream(file) << std::string(header.begin(), header.end()) << records;
            const bool is_ours = version == kFormatVersion;
            EXPECT_EQ(load().size(), is_ours ? 1U : 0U) << bit;
            EXPECT_THAT(damage, HasSubstr(is_ours ? "header is damaged" : "is unknown")) << bit;
            fs::remove(folder / "connections.damaged-1");
        }
    }
}

TEST_F(StateFile, ADeletedDirectoryIsMadeAgainUnlessAnotherGatewayHasIt) {
    Store store(folder);
    store.write();
    store.check_in_place();
    EXPECT_FALSE(store.has_started_afresh());
    fs::remove_all(folder);
    {
        const Store other(folder);
        EXPECT_THROW(store.check_in_place(), std::system_error);
    }
    fs::remove_all(folder);
    store.check_in_place();
    EXPECT_TRUE(store.has_started_afresh());
    store.write();
    EXPECT_TRUE(fs::exists(file));
}

/// Makes writes fail from some byte of any file on.
class SizeLimit {
public:
    explicit SizeLimit(rlim_t bytes) {
        static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
        getrlimit(RLIMIT_FSIZE, &old_);
        const rlimit lower{bytes, old_.rlim_max};
        setrlimit(RLIMIT_FSIZE, &lower);
    }
    ~SizeLimit() { setrlimit(RLIMIT_FSIZE, &old_); }

private:
    rlimit old_{};
};

TEST_F(StateFile, RemovalsGetThroughWhenTheFileCannotGrow) {
    {
        Store store(folder);
        store.stage(std::array{pinned(2), pinned(3)});
        store.write();
        store.stage(std::array{pinned(4), removal(2)});
        const SizeLimit limit(3 * sizeof(Record) + 50);
        EXPECT_THROW(store.write(), std::system_error);
    }
    EXPECT_THAT(load(), ElementsAre(3));
    EXPECT_EQ(damage, "");
}

TEST_F(StateFile, AFileThatHasMissedARemovalGoes) {
    Store store(folder);
    store.stage(std::array{pinned(2), pinned(3)});
    store.write();
    store.stage(std::array{removal(3)});
    const SizeLimit limit(2 * sizeof(Record));
    EXPECT_THROW(store.write(), std::system_error);
    EXPECT_FALSE(fs::exists(file));
    EXPECT_TRUE(store.has_started_afresh());
}

}  // namespace
}  // namespace rocegate::persist
