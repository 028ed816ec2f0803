#include "policy/toml_policy.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "policy/compose.hpp"
#include "policy/partitions_conf.hpp"
#include "policy/policy_directory.hpp"
#include "policy/toml_tables.hpp"

namespace rocegate::policy {

namespace {

constexpr double kMaxIdleSeconds = 365.0 * 24 * 3600;

std::vector<Exception> read_exceptions(const TomlValue& root) {
    std::size_t listed = 0;
    const auto read_prefixes = [&](const TomlValue& list) {
        std::vector<wire::Prefix> prefixes;
        for (const TomlValue& value : list.one_or_more(kMaxExceptionPrefixes)) {
            if (++listed > kMaxExceptionPrefixes) {
                value.fail(fmt::format("exceptions list more than the limit of {} addresses",
                                       kMaxExceptionPrefixes));
            }
            prefixes.push_back(read_prefix(value));
        }
        return prefixes;
    };
    std::vector<Exception> exceptions;
    for (const TomlValue& table : root.each("exception")) {
        table.allow_keys({"protocols", "addresses", "peers"});
        Exception& exception = exceptions.emplace_back(Exception{table.place()});
        exception.protocols = read_values(table.require("protocols"), [](const TomlValue& name) {
            return name.choice<wire::ControlProtocol>(kControlProtocolNames);
        });
        exception.addresses = read_prefixes(table.require("addresses"));
        const auto peers = table.find("peers");
        exception.peers = peers ? read_prefixes(*peers) : exception.addresses;
    }
    return exceptions;
}

}  // namespace

std::optional<std::string> read_if_present(const std::filesystem::path& file) {
    std::error_code unreadable;
    return exists(file, unreadable) || unreadable ? std::optional(read_text_file(file))
                                                  : std::nullopt;
}

Base parse_base(std::string_view text, const std::filesystem::path& file,
                const ReadConf& read_conf) {
    const toml::table document = parse_toml(text, file.string());
    const TomlValue root(document, "the policy");
    if (const auto join = root.find("join"))
        join->fail("only a tenant's part can join a partition; give the directory that it is in");
    root.allow_keys({"other", "tunnelled_roce", "mode", "partitions_conf", "limits", "network",
                     "endpoint", "partition", "exception", "grant"});

    Base base{.grants = read_grants(root)};
    Model& model = base.model;
    if (const auto other = root.find("other")) {
        model.other = other->choice<Other>(
            {{"forward", Other::forward}, {"members", Other::members}, {"drop", Other::drop}});
    }
    if (const auto tunnelled = root.find("tunnelled_roce"))
        model.leaves_tunnelled_roce = tunnelled->choice<bool>({{"drop", false}, {"other", true}});
    if (const auto mode = root.find("mode"))
        model.monitors = mode->choice<bool>({{"enforce", false}, {"monitor", true}});
    if (const auto limits = root.find("limits")) {
        limits->allow_keys(
            {"idle_seconds", "guid_guard_seconds", "max_qps", "max_half_open", "max_cm_rate"});
        model.endpoint_quota = read_quota(*limits, model.endpoint_quota);
        if (const auto idle = limits->find("idle_seconds")) {
            model.idle_time = from_seconds(idle->number(1, kMaxIdleSeconds));
        }
        if (const auto guard = limits->find("guid_guard_seconds")) {
            model.guid_guard_time = from_seconds(guard->number(1, kMaxIdleSeconds));
        }
    }
    model.exceptions = read_exceptions(root);
    TableReader(model, nullptr).read(root);
    if (const auto name = root.find("partitions_conf")) {
        const std::filesystem::path path = file.parent_path() / name->text();
        const auto conf = read_conf(path);
        if (!conf)
            name->fail(fmt::format("partitions_conf: there is no file {}", quote(path.string())));
        add_partitions_conf(*conf, path.string(), model);
        base.text_hash = std::hash<std::string>()(*conf);
        if (is_blank(*conf)) base.blank_file = path.string();
    }
    base.text_hash += std::hash<std::string_view>()(text);
    if (is_blank(text)) base.blank_file = file.string();
    add_granted(base.grants, model);
    return base;
}

std::shared_ptr<const Policy> parse_policy(std::string_view text, const std::filesystem::path& file,
                                           const ReadConf& read_conf) {
    return compose(parse_base(text, file, read_conf), {});
}

std::shared_ptr<const Policy> compose_all(Base base, const PartSet& names,
                                          const PartInputs& parts) {
    const PartSet set = names.after(base, parts);
    auto policy = set.compose(std::move(base));
    set.require_all();
    return policy;
}

std::shared_ptr<const Policy> load_policy(const std::filesystem::path& file) {
    const PolicyFiles files = read_policy_files(file);
    return compose_all(parse_base(files.base, files.base_file), parts_in(file), files.parts);
}

std::shared_ptr<const Policy> open_policy() {
    return parse_policy(R"(
        other = "forward"
        tunnelled_roce = "other"
        limits = {max_qps = 1_000_000_000, max_half_open = 1_000_000_000, max_cm_rate = 1_000_000_000}
        endpoint = [{name = "anyone", addresses = ["0.0.0.0/0", "::/0"]}]
        partition = [{name = "default", pkey = 0x7fff, full = ["anyone"]}])",
                        "built-in policy");
}

}  // namespace rocegate::policy
