#include "fleet/etcd.hpp"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <curl/curl.h>

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace rocegate::fleet {

namespace {

constexpr long kConnectSeconds = 2;
/// Longer than the 7 s after which etcd itself says that a request has timed out.
constexpr long kAnswerSeconds = 8;
/// A connection can die without notice, so a watch is renewed at this interval.
constexpr long kWatchSeconds = 5;
constexpr std::size_t kLongestAnswer = 2 * kMaxTextFileBytes;
constexpr Duration kPromptAnswer = std::chrono::seconds(1);
constexpr long kHttpOk = 200;
constexpr long kHttpRequestTimeout = 408;
constexpr long kHttpServerError = 500;

/// The JSON form of protocol buffers leaves zeros out, and has 64-bit numbers as text.
std::int64_t number_at(const Json& json, const char* pointer) {
    std::int64_t number = 0;
    if (!absl::SimpleAtoi(json.value(Json::json_pointer(pointer), "0"), &number))
        throw EtcdError("etcd's answer has no number at {}", pointer);
    return number;
}

std::string bytes_in(const Json& pair, const char* field) {
    std::string value;
    if (!absl::Base64Unescape(pair.value(field, ""), &value))
        throw EtcdError("etcd's answer is not in Base64");
    return value;
}

Json range_of(const std::string& folder) {
    return {{"key", absl::Base64Escape(folder + '/')},
            {"range_end", absl::Base64Escape(folder + char{'/' + 1})}};
}

/// The error in etcd's answer, or empty if there is none.
std::string complaint_in(const Json& answer, long status, const std::string& body) {
    // This refusal is plain text, and comes before the JSON gateway sees the request.
    if (status != kHttpOk && body.starts_with("CommonName of client")) {
        return "with its roles on, etcd's JSON gateway refuses a client certificate that has a "
               "common name (CN); give --etcd-cert one without a CN, and log in with --etcd-user "
               "and --etcd-password-file";
    }
    // Since etcd 3.6, only the errors of a stream are under "error".
    const char* const key = status != kHttpOk && !answer.contains("error") ? "message" : "error";
    if (!answer.is_object() || (status != kHttpOk && !answer.contains(key))) {
        return fmt::format("HTTP {} {}; is it etcd 3.4 or later, with --enable-grpc-gateway?",
                           status, quote(body));
    }
    // A watch that is not permitted is confirmed and cancelled in one message.
    if (!answer.contains(key)) return answer.value(Json::json_pointer("/result/cancel_reason"), "");
    const Json& error = answer[key];
    const std::string message = to_line(error.is_object() ? error.value("message", error) : error);
    const bool is_too_large = message.find("too large") != std::string::npos ||
                              message.find("larger than max") != std::string::npos;
    return message + (is_too_large ? "; raise etcd's --max-request-bytes" : "");
}

}  // namespace

struct Etcd::Reply {
    /// Of a stream: each watch is first confirmed by a line. Any other line reports a change, a
    /// compaction, or the loss of the leader, and ends the reading.
    std::ptrdiff_t watches = 0;
    std::string body;

    bool has_events() const { return absl::StrContains(body, R"("events")"); }
    bool has_news() const {
        return watches > 0 && (has_events() || std::ranges::count(body, '\n') > watches);
    }
    static std::size_t take(const char* bytes, std::size_t /*one*/, std::size_t size,
                            Reply* reply) {
        reply->body.append(bytes, size);
        return reply->body.size() <= kLongestAnswer && !reply->has_news() ? size : 0;
    }
};

Etcd::Etcd(Location location)
    : location_(std::move(location)),
      multi_(curl_multi_init(), [](void* multi) { curl_multi_cleanup(multi); }),
      curl_(curl_easy_init(), &curl_easy_cleanup),
      curl_error_(CURL_ERROR_SIZE, '\0') {
    if (!multi_ || !curl_) throw std::bad_alloc();
    set_token("");
    curl_easy_setopt(curl_.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(curl_.get(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl_.get(), CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(curl_.get(), CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl_.get(), CURLOPT_QUICK_EXIT, 1L);  // or it waits for a hung resolver
    const Credentials& tls = location_.credentials;
    if (tls.ca) {
        curl_easy_setopt(curl_.get(), CURLOPT_CAINFO, tls.ca->c_str());
        curl_easy_setopt(curl_.get(), CURLOPT_CAPATH, nullptr);  // ignore the system's CAs
    }
    if (tls.certificate) curl_easy_setopt(curl_.get(), CURLOPT_SSLCERT, tls.certificate->c_str());
    if (tls.key) curl_easy_setopt(curl_.get(), CURLOPT_SSLKEY, tls.key->c_str());
}

void Etcd::set_token(const std::string& token) {
    // Without this header, a member that is cut off from its cluster would keep a watch open and
    // silent.
    curl_slist* headers = curl_slist_append(nullptr, "Grpc-Metadata-Hasleader: true");
    if (!token.empty()) headers = curl_slist_append(headers, ("Authorization: " + token).c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers);
    headers_ = std::shared_ptr<curl_slist>(headers, &curl_slist_free_all);
}

void Etcd::log_in() {
    set_token("");
    has_logged_in_ = false;
    const Json request{{"name", location_.credentials.user.value_or("")},
                       {"password", location_.password}};
    try {
        Reply reply;
        set_token(ask("auth/authenticate", to_line(request), reply).value("token", ""));
    } catch (const EtcdError& error) {
        // Gateways get their passwords before the cluster's roles are turned on.
        if (!absl::StrContains(error.what(), "authentication is not enabled")) throw;
    }
    has_logged_in_ = true;
}

int Etcd::post(const std::string& url, const std::string& request, Reply& reply) {
    const bool is_stream = reply.watches > 0;
    reply.body.clear();
    curl_easy_setopt(curl_.get(), CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, request.c_str());
    const Duration limit =
        time_limit_.value_or(std::chrono::seconds(is_stream ? kWatchSeconds : kAnswerSeconds));
    curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT_MS,
                     std::max<long>(1, limit / std::chrono::milliseconds(1)));
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, &Reply::take);
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &reply);
    curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, curl_error_.data());
    return perform();
}

/// Like curl_easy_perform(), which would notice a stop only once a second.
int Etcd::perform() {
    constexpr int kPollMilliseconds = 1000;
    const std::stop_callback wake(stop_, [this] { curl_multi_wakeup(multi_.get()); });
    curl_multi_add_handle(multi_.get(), curl_.get());
    int count = 0;
    while (!stop_.stop_requested() && curl_multi_perform(multi_.get(), &count) == CURLM_OK &&
           count > 0) {
        curl_multi_poll(multi_.get(), nullptr, 0, kPollMilliseconds, nullptr);
    }
    const CURLMsg* done = curl_multi_info_read(multi_.get(), &count);
    const CURLcode result = done != nullptr ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(multi_.get(), curl_.get());
    return result;
}

Json Etcd::call(const char* method, const Json& request) {
    Reply reply;
    return call(method, to_line(request), reply);
}

Json Etcd::call(const char* method, const std::string& request, Reply& reply) {
    const bool has_user = location_.credentials.user.has_value();
    if (has_user && !has_logged_in_) log_in();
    try {
        return ask(method, request, reply);
    } catch (const EtcdError& error) {
        const auto says = [&](const char* text) { return absl::StrContains(error.what(), text); };
        if (!says("invalid auth token") && !says("user name is empty") &&
            !says("auth store is old"))
            throw;
        if (!has_user)
            throw EtcdError("{}; give --etcd-user and --etcd-password-file", error.what());
    }
    log_in();
    return ask(method, request, reply);
}

Json Etcd::ask(const char* method, const std::string& request, Reply& reply) {
    constexpr int kDeepest = 16;
    const auto is_shallow = [](int depth, auto, const Json&) { return depth < kDeepest; };
    for (std::size_t left = location_.members.size();;) {
        const std::string& member = location_.members[member_];
        const auto result = CURLcode(post(member + "/v3/" + method, request, reply));
        const std::string& body = reply.body;
        if (result == CURLE_ABORTED_BY_CALLBACK)
            throw EtcdError("etcd at {}: the request was cancelled", member);
        long status = 0;
        long bytes_sent = 0;
        curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
        curl_easy_getinfo(curl_.get(), CURLINFO_REQUEST_SIZE, &bytes_sent);
        std::string complaint;
        bool may_recover = location_.members.size() > 1;
        if (result == CURLE_OK || (reply.watches > 0 && !body.empty())) {
            Json json = Json::parse(body.substr(0, body.find('\n')), is_shallow, false);
            complaint = complaint_in(json, status, body);
            if (complaint.empty()) return json;
            may_recover = status >= kHttpServerError || status == kHttpRequestTimeout;
        } else {
            complaint = curl_error_[0] != 0 ? curl_error_.c_str() : curl_easy_strerror(result);
        }
        member_ = (member_ + 1) % location_.members.size();
        // A write that may have got through is not repeated.
        const bool had_no_effect =
            bytes_sent == 0 || complaint.find("no leader") != std::string::npos;
        if (--left > 0 && had_no_effect) continue;
        if (absl::StrContains(complaint, "database space exceeded"))
            throw EtcdFull("etcd at {}: {}; {}", member, complaint, kCureForFullEtcd);
        if (absl::StrContains(complaint, "permission denied"))
            throw EtcdDenied(
                "etcd at {}: {}; the roles of user {} lack a right on the key {} or under it",
                member, complaint, quote(location_.credentials.user.value_or("")),
                quote(location_.key));
        // A compaction can overtake a read of several keys at one revision.
        if (may_recover || absl::StrContains(complaint, "has been compacted"))
            throw EtcdUnavailable("etcd at {}: {}", member, complaint);
        throw EtcdError("etcd at {}: {}", member, complaint);
    }
}

void Etcd::choose_member(const std::string& key) {
    if (location_.members.size() == 1) return;
    const auto usual_limit = std::exchange(time_limit_, kPromptAnswer);
    const absl::Cleanup restore = [&] { time_limit_ = usual_limit; };
    for (std::size_t left = location_.members.size(); left > 0; --left) {
        try {
            get(key, Wanted::revision);
            return;
        } catch (const EtcdUnavailable&) {
            // If all are slow, the next call gives one of them the usual time.
        }
    }
}

Etcd::Item Etcd::get(const std::string& key, Wanted wanted) {
    const Json answer = call(
        "kv/range", {{"key", absl::Base64Escape(key)}, {"keys_only", wanted != Wanted::value}});
    return {answer.contains("kvs") ? bytes_in(answer["kvs"].at(0), "value") : "",
            number_at(answer, "/kvs/0/mod_revision"), number_at(answer, "/header/revision")};
}

Etcd::Listing Etcd::list(const std::string& folder, const Filter& filter) {
    Json request = range_of(folder);
    request.update({{"revision", std::to_string(filter.as_of)},
                    {"min_mod_revision", std::to_string(filter.changed_after + 1)},
                    {"limit", std::to_string(filter.most)},
                    {"keys_only", !filter.wants_values}});
    const Json answer = call("kv/range", request);
    Listing listing{.count = static_cast<std::size_t>(number_at(answer, "/count"))};
    if (!answer.contains("kvs")) return listing;
    for (const Json& pair : answer["kvs"]) {
        const std::string key = bytes_in(pair, "key");
        listing.items.push_back({key.substr(std::min(key.size(), folder.size() + 1)),
                                 {bytes_in(pair, "value"), number_at(pair, "/mod_revision")}});
    }
    return listing;
}

std::size_t Etcd::count(const std::string& folder) {
    Json request = range_of(folder);
    request["count_only"] = true;
    return number_at(call("kv/range", request), "/count");
}

Etcd::Outcome Etcd::commit(const Transaction& transaction) {
    Json request;
    const auto require = [&](Json range, const char* result, Revision revision) {
        range.update(
            {{"target", "MOD"}, {"result", result}, {"mod_revision", std::to_string(revision)}});
        request["compare"].push_back(range);
    };
    for (const auto& [key, revision] : transaction.keys_at) {
        require({{"key", absl::Base64Escape(key)}}, "EQUAL", revision);
        if (request.contains("failure")) continue;
        request["failure"].push_back(
            {{"request_range", {{"key", absl::Base64Escape(key)}, {"keys_only", true}}}});
    }
    for (const auto& [key, revision] : transaction.keys_not_written_after)
        require({{"key", absl::Base64Escape(key)}}, "LESS", revision + 1);
    for (const auto& [folder, revision] : transaction.folders_not_written_after)
        require(range_of(folder), "LESS", revision + 1);
    const bool is_nested = transaction.writes.size() > 2 * Transaction::kMostInOne;
    std::size_t count = 0;
    for (const auto& [key, value] : transaction.writes) {
        Json& list =
            is_nested
                ? request["success"][count++ / Transaction::kMostInOne]["request_txn"]["success"]
                : request["success"];
        Json write{{"key", absl::Base64Escape(key)}};
        if (value) {
            write.update({{"value", absl::Base64Escape(*value)},
                          {"lease", std::to_string(transaction.lease)}});
        }
        list.push_back({{value ? "request_put" : "request_delete_range", write}});
    }
    const Json answer = call("kv/txn", request);
    if (answer.value("succeeded", false)) return {true, number_at(answer, "/header/revision")};
    return {false, number_at(answer, "/responses/0/response_range/kvs/0/mod_revision")};
}

Etcd::Outcome Etcd::put(const std::string& key, const std::string& value,
                        std::optional<Revision> expected, Lease lease) {
    Transaction transaction{.writes = {{key, value}}, .lease = lease};
    if (expected) transaction.keys_at = {{key, *expected}};
    return commit(transaction);
}

Etcd::Outcome Etcd::erase(const std::string& key) {
    const Json answer = call("kv/deleterange", {{"key", absl::Base64Escape(key)}});
    return {number_at(answer, "/deleted") > 0, number_at(answer, "/header/revision")};
}

bool Etcd::is_full() {
    const Json alarms = call("maintenance/alarm", {{"action", "GET"}}).value("alarms", Json());
    return std::any_of(alarms.begin(), alarms.end(),
                       [](const Json& each) { return each.value("alarm", "") == "NOSPACE"; });
}

Etcd::WatchResult Etcd::await_change(const std::string& key,
                                     const std::optional<std::string>& folder, Revision since) {
    Reply reply;
    std::string request;
    const auto watch = [&](Json range) {
        range["start_revision"] = std::to_string(since + 1);
        request += to_line({{"create_request", range}}) + '\n';
        ++reply.watches;
    };
    watch({{"key", absl::Base64Escape(key)}});
    if (folder) watch(range_of(*folder));
    call("watch", request, reply);
    return reply.has_events() ? WatchResult::change
           : reply.has_news() ? WatchResult::doubt
                              : WatchResult::none;
}

Lease Etcd::grant(std::chrono::seconds life) {
    return number_at(call("lease/grant", {{"TTL", life.count()}}), "/ID");
}

bool Etcd::keep_alive(Lease lease) {
    return number_at(call("lease/keepalive", {{"ID", std::to_string(lease)}}), "/result/TTL") > 0;
}

void Etcd::revoke(Lease lease) {
    call("lease/revoke", {{"ID", std::to_string(lease)}});
}

}  // namespace rocegate::fleet
