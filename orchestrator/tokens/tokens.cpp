#include "orchestrator/tokens/tokens.hpp"

#include <openssl/crypto.h>

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/random.hpp"

namespace cordon {
namespace {

constexpr int format_version = 1;
constexpr std::string_view prefix = "cordon_tk_";
constexpr size_t id_bytes = 6;
constexpr size_t secret_bytes = 32;
constexpr size_t longest_label = 200;
constexpr size_t most_tokens = 512;
constexpr size_t most_in_a_family = 64;
// Of all that descend from one token, so that no holder can fill the file.
constexpr size_t most_family_bytes = size_t{1} << 20U;

Json number(uint64_t value) {
    return Json::integer(static_cast<int64_t>(value));
}

Token read_token(const Field& entry) {
    const auto time = [&](std::string_view key) {
        return WallTime(std::chrono::milliseconds(entry.required(key).integer(0, uint64_t{1} << 43U)));
    };
    const Field ceiling = entry.required("ceiling");
    return {entry.required("id").text(),
            entry.required("parent").is(Json::Kind::null) ? "" : entry["parent"].text(),
            entry["label"].text(),
            entry.required("sha256").text(),
            time("createdAt"),
            time("expiresAt"),
            {entry.required("perMinute").integer(1, highest_rate.per_minute),
             entry.required("burst").integer(1, highest_rate.burst)},
            ceiling ? *ceiling.value() : Json()};
}

Tokens read_tokens(Json content, const std::string& path) {
    Document document(std::move(content), printable(path));
    Tokens tokens;
    for (const Field& entry : document.root()["tokens"].elements()) {
        Token token = read_token(entry);
        // One whose parent was taken out by hand is revoked too.
        if (token.parent.empty() || std::ranges::count(tokens, token.parent, &Token::id) > 0) {
            tokens.push_back(std::move(token));
        }
    }
    or_throw(document.status());
    return tokens;
}

void keep_within_parent(const TokenWish& wish, const Tokens& tokens, Token& token) {
    const auto parent = std::ranges::find(tokens, wish.parent, &Token::id);
    if (parent == tokens.end()) throw Failure("the token has expired or was revoked");
    token.expires = std::min(token.expires, parent->expires);
    token.rate = {wish.per_minute.value_or(parent->rate.per_minute), wish.burst.value_or(parent->rate.burst)};
    if (token.rate.per_minute > parent->rate.per_minute || token.rate.burst > parent->rate.burst) {
        throw BadPolicy("the token does not allow more than ", parent->rate.per_minute,
                        " requests a minute, in bursts of ", parent->rate.burst);
    }

    auto root = parent;
    while (!root->parent.empty()) root = std::ranges::find(tokens, root->parent, &Token::id);
    const Tokens family = family_of(tokens, root->id);
    size_t bytes = to_text(token.ceiling).size();
    for (const Token& each : std::span(family).subspan(1)) bytes += to_text(each.ceiling).size();
    if (family.size() >= most_in_a_family || bytes > most_family_bytes) {
        throw Failure("a token can have ", most_in_a_family - 1, " descendants, with ", most_family_bytes,
                      " bytes of policy in all; revoke some");
    }
}

}  // namespace

WallTime wall_time() {
    return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

Json describe(const Token& token) {
    return Json::object()
        .set("id", Json::bytes(token.id))
        .set("parent", token.parent.empty() ? Json() : Json::bytes(token.parent))
        .set("label", Json::bytes(token.label))
        .set("createdAt", Json::integer(token.created.time_since_epoch().count()))
        .set("expiresAt", Json::integer(token.expires.time_since_epoch().count()))
        .set("perMinute", number(token.rate.per_minute))
        .set("burst", number(token.rate.burst));
}

Json describe_living(const Tokens& tokens) {
    Json list = Json::array();
    for (const Token& token : tokens) {
        if (token.expires > wall_time()) list.add(describe(token));
    }
    return Json::object().set("tokens", std::move(list));
}

Result<const Token*> find_presented(const Tokens& tokens, std::string_view secret, WallTime now) {
    const std::string hash = sha256_hex(secret);
    const Token* found = nullptr;
    for (const Token& token : tokens) {
        if (token.hash.size() == hash.size() &&
            ::CRYPTO_memcmp(token.hash.data(), hash.data(), hash.size()) == 0) {
            found = &token;
        }
    }
    if (found == nullptr) return error("the token is unknown; it may have been revoked, or have expired");
    if (found->expires <= now) return error("the token has expired");
    return found;
}

Tokens family_of(const Tokens& tokens, std::string_view id) {
    Tokens family;
    for (const Token& token : tokens) {
        if (id.empty() || token.id == id || std::ranges::count(family, token.parent, &Token::id) > 0) {
            family.push_back(token);
        }
    }
    return family;
}

TokenStore::TokenStore(const UserContext& owner)
    : owner_(owner), store_(owner, "tokens.json", format_version) {}

Tokens TokenStore::read() const {
    return read_tokens(store_.read(), path());
}

void TokenStore::change(const std::function<void(Tokens&)>& edit) const {
    store_.update([&](Json& content) {
        Tokens tokens = read_tokens(content, path());
        std::erase_if(tokens, [now = wall_time()](const Token& token) { return token.expires <= now; });
        edit(tokens);
        Json list = Json::array();
        for (const Token& token : tokens) {
            list.add(describe(token).set("sha256", Json::bytes(token.hash)).set("ceiling", token.ceiling));
        }
        content = Json::object().set("version", Json::integer(format_version)).set("tokens", std::move(list));
    });
}

Json TokenStore::create(const TokenWish& wish, const Bounds& ceiling, const Json& requester) const {
    if (wish.label.size() > longest_label) throw BadPolicy("a label can have ", longest_label, " bytes");
    const std::string id = random_hex(id_bytes);
    const std::string secret = concat(prefix, id, "_", random_hex(secret_bytes));
    const WallTime now = wall_time();
    const Rate rate{wish.per_minute.value_or(Rate().per_minute), wish.burst.value_or(Rate().burst)};
    Token token{id,  wish.parent,     wish.label, sha256_hex(secret),
                now, now + wish.life, rate,       stored_form(ceiling)};
    change([&](Tokens& tokens) {
        if (tokens.size() >= most_tokens) throw Failure("there can be ", most_tokens, " tokens; revoke some");
        if (!wish.parent.empty()) keep_within_parent(wish, tokens, token);
        // No token is made that the log does not know of.
        or_throw(audit_decision(owner_, "token", requester, {"create", id, wish.label}));
        tokens.push_back(token);
    });
    return describe(token).set("token", Json::bytes(secret));
}

std::vector<std::string> TokenStore::revoke(const std::string& id, std::string_view holder,
                                            const Json& requester) const {
    std::vector<std::string> ids;
    if (id.empty()) return ids;
    change([&](Tokens& tokens) {
        for (const Token& token : family_of(family_of(tokens, holder), id)) ids.push_back(token.id);
        // If `id` is the holder's parent, those are the holder's own family.
        if (!contains(ids, id)) ids.clear();
        std::erase_if(tokens, [&](const Token& token) { return contains(ids, token.id); });
    });
    std::vector<std::string> words = ids;
    words.insert(words.begin(), "revoke");
    // A revocation stands even if the log cannot be written.
    std::ignore =
        audit_decision(owner_, "token", requester, std::move(words), ids.empty() ? "no such token" : "");
    return ids;
}

}  // namespace cordon
