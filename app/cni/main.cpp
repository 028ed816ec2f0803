// A CNI plugin that makes a container's interface a port of a bridge and a member of a tenant.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>

#include <iostream>

#include "app/cni/error.hpp"
#include "app/cni/operations.hpp"
#include "app/cni/parameters.hpp"
#include "base/text.hpp"
#include "version/version.hpp"

namespace rocegate::cni {

namespace {

/// Their results differ only in the entries of "ips", which IPAM writes.
constexpr std::array<std::string_view, 4> kVersions{"0.3.0", "0.3.1", "0.4.0", "1.0.0"};

Json read_input() try {
    Json config = Json::parse(std::cin);
    if (!config.is_object()) throw Error(Code::undecodable, "the configuration is no JSON object");
    if (config.value("prevResult", Json()).is_null()) config.erase("prevResult");
    return config;
} catch (const Json::exception& error) {
    throw Error(Code::undecodable, "the configuration is not JSON: {}", error.what());
}

/// Sets `version` as soon as it is known, since an error carries it too.
void serve(std::string& version) {
    const std::string command = required_variable("CNI_COMMAND");
    if (command != "ADD" && command != "DEL" && command != "CHECK" && command != "VERSION") {
        throw Error(Code::invalid_environment, "CNI_COMMAND {} is not ADD, DEL, CHECK or VERSION",
                    quote(command));
    }
    if (command == "VERSION") {
        const Json input = Json::parse(std::cin, nullptr, false);
        if (input.is_object()) version = input.value("cniVersion", version);
        fmt::print("{}\n", to_line({{"cniVersion", version}, {"supportedVersions", kVersions}}));
        return;
    }
    const Json config = read_input();
    const std::string wanted = config.value("cniVersion", "");
    if (std::ranges::count(kVersions, wanted) == 0) {
        throw Error(Code::incompatible_version, "cniVersion {} is none of {}", quote(wanted),
                    fmt::join(kVersions, ", "));
    }
    version = wanted;
    if (sodium_init() < 0) throw Error(Code::io_failure, "libsodium cannot start");
    if (command == "ADD") fmt::print("{}\n", to_line(add(config)));
    if (command == "DEL") del(config);
    if (command == "CHECK") {
        if (version < "0.4.0")
            throw Error(Code::incompatible_version, "CHECK needs cniVersion 0.4.0 or later");
        check(config);
    }
}

int fail(const std::string& version, Code code, const std::exception& error) {
    std::cout << to_line({{"cniVersion", version}, {"code", code}, {"msg", error.what()}}) << '\n';
    return EXIT_FAILURE;
}

}  // namespace

}  // namespace rocegate::cni

// NOLINTNEXTLINE(bugprone-exception-escape): only if there is no memory for the message
int main(int argc, char** argv) {
    using namespace rocegate::cni;
    if (argc == 2 && std::string_view(argv[1]) == "--version") {
        std::cout << rocegate::version_line("rocegate-cni") << '\n';
        return EXIT_SUCCESS;
    }
    std::string version(kVersions.back());
    try {
        serve(version);
        return EXIT_SUCCESS;
    } catch (const Error& error) {
        return fail(version, error.code(), error);
    } catch (const rocegate::Json::exception& error) {
        return fail(version, Code::undecodable, error);
    } catch (const std::exception& error) {
        return fail(version, Code::io_failure, error);
    }
}
