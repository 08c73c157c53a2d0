// The tokens that have been made, and are not revoked.
#pragma once

#include "orchestrator/state/store.hpp"
#include "orchestrator/tokens/bounds.hpp"
#include "orchestrator/tokens/bucket.hpp"

namespace cordon {

using WallTime = std::chrono::time_point<std::chrono::system_clock, std::chrono::milliseconds>;
WallTime wall_time();

inline constexpr Rate highest_rate{6'000'000, 1'000'000};

struct Token {
    std::string id;      // no secret
    std::string parent;  // empty if the owner made it
    std::string label;
    std::string hash;
    WallTime created, expires;
    Rate rate;
    Json ceiling;
};

// What `cordon token list` shows.
Json describe(const Token& token);

// Oldest first, so each comes after its parent.
using Tokens = std::vector<Token>;

// {"tokens": […]}, without those that have expired.
Json describe_living(const Tokens& tokens);

// It does not repeat what was given, which may be a token itself.
inline constexpr std::string_view no_such_token = "there is no token with that id; see `cordon token list`";

// The one that `secret` is, if it has not expired; otherwise why not.
Result<const Token*> find_presented(const Tokens& tokens, std::string_view secret, WallTime now);
// A token and all that descend from it; with an empty id, every one.
Tokens family_of(const Tokens& tokens, std::string_view id);

struct TokenWish {
    std::string parent;
    std::string label;
    std::chrono::milliseconds life = std::chrono::hours(1);  // cut short by the parent's
    std::optional<uint64_t> per_minute, burst;               // by default the parent's
};

// Each member throws on trouble, and may block. Changes are audited.
class TokenStore {
public:
    explicit TokenStore(const UserContext& owner);

    const std::string& path() const { return store_.path(); }
    Tokens read() const;

    // That `ceiling` is within the parent's is for the caller to see to. Returns the token's description,
    // with the only copy of its secret as "token".
    Json create(const TokenWish& wish, const Bounds& ceiling, const Json& requester) const;
    // With its descendants, if it is `holder` or descends from it. Returns their ids, or none if there is no
    // such token.
    std::vector<std::string> revoke(const std::string& id, std::string_view holder,
                                    const Json& requester) const;

private:
    void change(const std::function<void(Tokens&)>& edit) const;

    UserContext owner_;
    Store store_;
};

}  // namespace cordon
