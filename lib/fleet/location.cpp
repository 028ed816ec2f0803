#include "fleet/location.hpp"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "wire/address.hpp"

namespace rocegate::fleet {

namespace {

bool is_on_loopback(const std::string& host) {
    const auto address = wire::IpAddress::parse(host);
    if (!address) return absl::EqualsIgnoreCase(host, "localhost");
    return wire::Prefix::parse(address->is_v4() ? "127.0.0.0/8" : "::1").value().contains(*address);
}

}  // namespace

bool Location::is_url(std::string_view name) {
    const absl::string_view text(name.data(), name.size());
    return absl::StartsWithIgnoreCase(text, "etcd://") ||
           absl::StartsWithIgnoreCase(text, "etcds://");
}

Location::Location(const std::string& url, Credentials given) : credentials(std::move(given)) {
    const std::size_t start = url.find("//") + 2;
    const std::size_t slash = url.find('/', start);
    if (!is_url(url) || slash == std::string::npos || slash + 1 == url.size())
        throw InputError("{} is not of the form etcd://HOST:PORT/KEY", quote(url));
    key = url.substr(slash + 1);
    const bool is_secure = absl::StartsWithIgnoreCase(url, "etcds") || credentials.asks_for_tls();
    members = absl::StrSplit(url.substr(start, slash - start), ',');
    for (std::string& member : members) {
        const auto address = HostAndPort::parse(member);
        if (!address || address->host.empty() || address->port == 0)
            throw InputError("{}: {} is not HOST:PORT", quote(url), quote(member));
        if (credentials.password_file && !is_secure && !is_on_loopback(address->host)) {
            throw InputError(
                "the password would cross the network to {} in the clear; turn on TLS in etcd, and "
                "use etcds:// or --etcd-ca",
                quote(member));
        }
        member.insert(0, is_secure ? "https://" : "http://");
    }
    if (credentials.user.has_value() != credentials.password_file.has_value())
        throw InputError("--etcd-user and --etcd-password-file go together");
    if (credentials.password_file) {
        const std::string text = read_text_file(*credentials.password_file);
        password = std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")));
    }
    if (credentials.key && !credentials.certificate)
        throw InputError("--etcd-key needs --etcd-cert");
    // Check the files now. A wrong path would later look like an outage, which the gateway
    // tolerates.
    for (const auto& file : {credentials.ca, credentials.certificate, credentials.key}) {
        if (file) read_text_file(*file);
    }
}

}  // namespace rocegate::fleet
