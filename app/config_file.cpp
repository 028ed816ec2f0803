#include "app/config_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "policy/toml_value.hpp"

namespace rocegate::app {

namespace {

std::string text_of(const toml::node& node, const std::string& key) {
    if (node.is_boolean()) return fmt::format("{}", **node.as_boolean());
    if (node.is_integer()) return fmt::format("{}", **node.as_integer());
    if (node.is_floating_point()) return fmt::format("{}", **node.as_floating_point());
    const policy::TomlValue value(node, key);
    if (!node.is_string())
        value.fail(fmt::format("{} must be text, a number, true or false", quote(key)));
    return value.text();
}

Setting setting_of(const toml::key& key, const toml::node& node) {
    Setting setting{std::string(key.str()), {}, policy::TomlValue(node, key).place()};
    if (const toml::array* list = node.as_array()) {
        for (const toml::node& element : *list)
            setting.values.push_back(text_of(element, setting.option));
    } else {
        setting.values.push_back(text_of(node, setting.option));
    }
    std::ranges::replace(setting.option, '_', '-');
    return setting;
}

/// Turns a table's keys into the options that take PORT=VALUE.
void add_port(const toml::table& table, std::size_t index, std::vector<Setting>& settings) {
    static const std::map<std::string, std::string> option_names{
        {"device", "port"},       {"addresses", "address"},
        {"next-hop", "next-hop"}, {"vlan", "port-vlan"},
        {"mac", "port-mac"},      {"dscp", "dscp"},
        {"pcp", "pcp"},           {"ecn", "ecn"}};
    const policy::TomlValue port(table, "[[port]]");
    port.allow_keys(
        {"name", "device", "addresses", "next_hop", "vlan", "mac", "dscp", "pcp", "ecn"});
    port.require("device").text();
    const auto given = port.find("name");
    const std::string name = given ? given->text() : fmt::format("port{}", index);
    for (const auto& [key, node] : table) {
        if (key == "name") continue;
        Setting& setting = settings.emplace_back(setting_of(key, node));
        setting.option = option_names.at(setting.option);
        for (std::string& value : setting.values) value.insert(0, name + "=");
    }
}

}  // namespace

std::vector<Setting> read_config(const std::string& path) {
    std::vector<Setting> settings;
    for (const auto& [key, node] : policy::parse_toml(read_text_file(path), path))
        settings.push_back(setting_of(key, node));
    return settings;
}

std::vector<Setting> read_scenario(const std::string& path) {
    std::vector<Setting> settings;
    for (const auto& [key, node] : policy::parse_toml(read_text_file(path), path)) {
        if (key == "port" && (node.is_table() || node.is_array_of_tables())) {
            const std::size_t count = policy::TomlValue(node, "port").list().size();
            for (std::size_t i = 0; i < count; ++i)
                add_port(*node.as_array()->at(i).as_table(), i, settings);
        } else {
            settings.push_back(setting_of(key, node));
        }
    }
    return settings;
}

}  // namespace rocegate::app
