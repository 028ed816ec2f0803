#include "app/config_file.hpp"

#include <fmt/core.h>

#include <algorithm>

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

}  // namespace

std::vector<Setting> read_config(const std::string& path) {
    const toml::table document = policy::parse_toml(read_text_file(path), path);
    std::vector<Setting> settings;
    for (const auto& [key, node] : document) {
        Setting setting{std::string(key.str()), {}, policy::TomlValue(node, key).place()};
        if (const toml::array* list = node.as_array()) {
            for (const toml::node& element : *list)
                setting.values.push_back(text_of(element, setting.option));
        } else {
            setting.values.push_back(text_of(node, setting.option));
        }
        std::replace(setting.option.begin(), setting.option.end(), '_', '-');
        settings.push_back(std::move(setting));
    }
    return settings;
}

}  // namespace rocegate::app
