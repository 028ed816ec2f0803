#include "drivers/eal/eal_arguments.hpp"

#include <algorithm>
#include <array>
#include <climits>

namespace rocegate::drivers {

namespace {

struct KnownOption {
    std::string_view name;
    char letter;
    bool takes_value;
};

/// Only those that bear on the defaults. The rest pass through word by word.
constexpr auto kKnownOptions = std::to_array<KnownOption>({
    {"allow", 'a', true},
    {"block", 'b', true},
    {"coremask", 'c', true},
    {"driver-path", 'd', true},
    {"file-prefix", 0, true},
    {"force-max-simd-bitwidth", 0, true},
    {"huge-dir", 0, true},
    {"huge-unlink", 0, false},
    {"huge-worker-stack", 0, false},
    {"in-memory", 0, false},
    {"iova-mode", 0, true},
    {"lcores", 'l', true},
    {"legacy-mem", 0, false},
    {"main-lcore", 0, true},
    {"match-allocations", 0, false},
    {"memory-size", 'm', true},
    {"no-huge", 0, false},
    {"no-pci", 0, false},
    {"no-shconf", 0, false},
    {"numa-limit", 0, true},
    {"numa-mem", 0, true},
    {"proc-type", 0, true},
    {"service-corelist", 'S', true},
    {"service-coremask", 's', true},
    {"single-file-segments", 0, false},
    {"socket-limit", 0, true},
    {"socket-mem", 0, true},
    {"vdev", 0, true},
});

/// Like getopt, it takes the beginning of a long name for the whole.
const KnownOption* find_known_option(std::string_view word) {
    if (word.size() < 2 || word[0] != '-' || word == "--") return nullptr;
    const std::string_view name = word.substr(0, word.find('=')).substr(2);
    for (const KnownOption& known : kKnownOptions) {
        if (word[1] == '-' ? known.name.starts_with(name) : known.letter == word[1]) return &known;
    }
    return nullptr;
}

}  // namespace

EalArguments::EalArguments(const std::vector<std::string>& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::string& word = arguments[i];
        Option& option = options_.emplace_back(Option{.words = {word}});
        const KnownOption* known = find_known_option(word);
        if (known == nullptr) continue;
        option.name = known->name;
        if (word[1] != '-' && word.size() > 2) {
            option.value = word.substr(2);
        } else if (const std::size_t equals = word.find('='); equals != std::string::npos) {
            option.value = word.substr(equals + 1);
        } else if (known->takes_value && i + 1 < arguments.size()) {
            option.value = option.words.emplace_back(arguments[++i]);
        }
    }
}

bool EalArguments::has_any(std::initializer_list<std::string_view> names) const {
    return std::ranges::any_of(names,
                               [&](std::string_view name) { return last(name).has_value(); });
}

std::vector<std::string> EalArguments::values(std::string_view name) const {
    std::vector<std::string> found;
    for (const Option& option : options_) {
        if (option.name == name) found.push_back(option.value);
    }
    return found;
}

std::optional<std::string> EalArguments::last(std::string_view name) const {
    const auto found = values(name);
    return found.empty() ? std::nullopt : std::optional(found.back());
}

std::vector<std::string> EalArguments::all_but(
    std::initializer_list<std::string_view> names) const {
    std::vector<std::string> words;
    for (const Option& option : options_) {
        if (std::ranges::count(names, option.name) == 0)
            words.insert(words.end(), option.words.begin(), option.words.end());
    }
    return words;
}

unsigned EalArguments::most_vector_bits() const {
    const auto bits =
        std::strtoul(last("force-max-simd-bitwidth").value_or("0").c_str(), nullptr, 0);
    return bits == 0 ? UINT_MAX : static_cast<unsigned>(bits);
}

bool EalArguments::choose_cores() const {
    return has_any({"lcores", "coremask", "main-lcore", "service-corelist", "service-coremask"});
}

bool EalArguments::ask_for_hugepages() const {
    return last("iova-mode") == "pa" || last("proc-type").value_or("primary") != "primary" ||
           has_any({"huge-dir", "huge-unlink", "huge-worker-stack", "in-memory", "legacy-mem",
                    "match-allocations", "numa-limit", "numa-mem", "single-file-segments",
                    "socket-limit", "socket-mem"});
}

bool EalArguments::share_files() const {
    return has_any({"file-prefix", "proc-type"});
}

bool EalArguments::need_hugepage_files() const {
    return !has_any({"in-memory"}) &&
           (share_files() || has_any({"huge-dir", "legacy-mem"}) || last("huge-unlink") == "never");
}

}  // namespace rocegate::drivers
