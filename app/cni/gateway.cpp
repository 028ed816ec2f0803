#include "app/cni/gateway.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "app/cni/error.hpp"
#include "app/cni/parameters.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace rocegate::cni {

namespace {

constexpr int kNegativeAnswer = 1;
constexpr Duration kFirstPause = std::chrono::milliseconds(10);
constexpr Duration kLongestPause = std::chrono::milliseconds(250);

[[noreturn]] void give_up(std::string_view command, const Outcome& outcome) {
    throw Error(Code::try_again_later, "rocegate {} ended with status {}: {}", command,
                outcome.status, std::string(absl::StripAsciiWhitespace(outcome.log)));
}

bool lists(const Json& list, const std::string& text) {
    return std::find(list.begin(), list.end(), text) != list.end();
}

}  // namespace

Gateway::Gateway(const Attachment& attachment)
    : attachment_(attachment), config_(read_config(attachment.config)) {
    const std::string path = variable("PATH").value_or("") + ":" ROCEGATE_BINDIR;
    program_ = find_program("rocegate", path).value_or("");
    if (program_.empty()) throw Error(Code::io_failure, "there is no rocegate in {}", path);
}

/// Options have their values after "=", and operands follow "--", so no text can become an option.
Outcome Gateway::run(Words command, const Words& options, const Words& operands) const {
    command.insert(command.begin(), program_);
    command.insert(command.end(), options.begin(), options.end());
    command.insert(command.end(), {"--json", "--"});
    command.insert(command.end(), operands.begin(), operands.end());
    return run_program(std::move(command));
}

Outcome Gateway::show_tenant() const {
    Outcome outcome =
        run({"tenant", "show"}, config_.etcd_options, {config_.policy, attachment_.tenant});
    if (outcome.status > kNegativeAnswer) give_up("tenant show", outcome);
    return outcome;
}

void Gateway::require_bridge_and_policy() const {
    const Outcome outcome =
        run_program({program_, "status", "--json", "--control=" + config_.control});
    if (outcome.status != 0) give_up("status", outcome);
    const std::string mode = Json::parse(outcome.output).at("forwarding");
    if (mode != "bridge") {
        throw Error(Code::invalid_config, "the gateway at {} needs --forwarding bridge, and has {}",
                    config_.control, mode);
    }
    show_tenant();
}

void Gateway::add_port() const {
    // By default a port would carry every VLAN.
    const std::string vlans =
        config_.vlan ? fmt::format("--access={}", *config_.vlan) : "--vlans=untagged";
    const Outcome outcome = run({"port", "add"}, {"--control=" + config_.control, vlans},
                                {attachment_.port + '=' + attachment_.port});
    if (outcome.status != 0) give_up("port add", outcome);
}

void Gateway::remove_port() const {
    const Outcome outcome =
        run({"port", "remove"}, {"--control=" + config_.control}, {attachment_.port});
    if (outcome.status > kNegativeAnswer) give_up("port remove", outcome);
}

std::vector<Json> Gateway::list_ports() const {
    const Outcome outcome =
        run_program({program_, "port", "list", "--json", "--control=" + config_.control});
    if (outcome.status != 0) give_up("port list", outcome);
    std::istringstream lines(outcome.output);
    std::vector<Json> rows;
    for (std::string line; std::getline(lines, line);) rows.push_back(Json::parse(line));
    return rows;
}

/// A port that waits for its device counts, so that containers can start while the link is away.
void Gateway::require_uplink() const {
    if (!config_.uplink) return;
    const std::vector<Json> rows = list_ports();
    std::vector<std::string_view> names;
    names.reserve(rows.size());
    for (const Json& row : rows) names.emplace_back(row.at("name").get_ref<const std::string&>());
    if (std::ranges::count(names, *config_.uplink) != 0) return;
    throw Error(Code::invalid_config, "\"uplink\" is {}, but the gateway at {} has no such port{}",
                quote(*config_.uplink), config_.control, suggestion(*config_.uplink, names));
}

void Gateway::check_port() const {
    for (const Json& row : list_ports()) {
        if (row.at("name") == attachment_.port && row.at("waiting").is_null()) return;
    }
    throw Error(Code::check_failed, "the gateway has no port {}", attachment_.port);
}

/// A gateway reads its ports' links anew when it lists them.
void Gateway::await_link() const {
    const auto is_up = [&](const Json& row) {
        return row.at("name") == attachment_.port && row.at("link_up").get<bool>();
    };
    const Time end = steady_now() + std::chrono::seconds(config_.timeout);
    // Each question occupies the control core, so they thin out if the link is slow to come.
    for (Duration pause = kFirstPause; std::ranges::none_of(list_ports(), is_up);
         pause = std::min(2 * pause, kLongestPause)) {
        if (steady_now() > end)
            throw Error(Code::try_again_later, "the link of port {} stays down", attachment_.port);
        std::this_thread::sleep_for(pause);
    }
}

void Gateway::change_member(Words command, unsigned least_gateways) const {
    const std::string name = "member " + command.at(1);
    command.insert(command.end(), {"--wait", fmt::format("--timeout={}", config_.timeout),
                                   fmt::format("--expect={}", least_gateways)});
    const Outcome outcome = run(std::move(command), config_.etcd_options,
                                {config_.policy, attachment_.tenant, attachment_.member});
    if (outcome.status == 0) return;
    const Json answer = Json::parse(outcome.output, nullptr, false);
    const std::string result = answer.is_object() ? answer.value("result", "") : "";
    if (result == "refused")
        throw Error(Code::refused, "{} was refused: {}", name, answer.value("error", ""));
    if (result == "unconfirmed") {
        throw Error(Code::try_again_later, "{} is not confirmed by the gateways of {}: {}", name,
                    config_.policy, answer.value("error", ""));
    }
    give_up(name, outcome);
}

void Gateway::add_member(const std::vector<wire::Prefix>& addresses) const {
    Words command{"member", "add", "--port=" + attachment_.port, "--mac=" + attachment_.mac};
    for (const auto& each : addresses) command.push_back("--address=" + each.address.to_string());
    for (const auto& partition : config_.joins) command.push_back("--join=" + partition);
    if (config_.uplink) command.push_back("--port=" + *config_.uplink);
    if (config_.vlan) command.push_back(fmt::format("--vlan={}", *config_.vlan));
    if (config_.network) command.push_back("--network=" + *config_.network);
    change_member(std::move(command), config_.expect);
}

void Gateway::remove_member() const {
    if (attachment_.stage == Stage::planned) return;
    // An interface that was never up has no connections which an absent gateway could keep. So only
    // those that are there must confirm, and a policy that none follows holds nothing up.
    change_member({"member", "remove", "--if-present"},
                  attachment_.stage == Stage::requested ? 0 : config_.expect);
}

void Gateway::check_member(const std::vector<wire::Prefix>& addresses) const {
    const Outcome outcome = show_tenant();
    const Json members =
        outcome.status == 0 ? Json::parse(outcome.output).at("members") : Json::array();
    for (const Json& member : members) {
        const auto is_listed = [&](const wire::Prefix& each) {
            return lists(member.at("addresses"), each.address.to_string());
        };
        if (member.at("name") == attachment_.member && std::ranges::all_of(addresses, is_listed) &&
            lists(member.at("ports"), attachment_.port) &&
            lists(member.at("macs"), attachment_.mac))
            return;
    }
    throw Error(Code::check_failed, "tenant {} has no member {} with these addresses and bindings",
                attachment_.tenant, attachment_.member);
}

}  // namespace rocegate::cni
