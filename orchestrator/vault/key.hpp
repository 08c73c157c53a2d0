// Where the vault's key comes from.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/vault/crypto.hpp"
#include "proto/json/field.hpp"

namespace cordon {

enum class Prompting : uint8_t { never, on_the_terminal };

enum class KeySource : uint8_t { keyring, passphrase };
inline constexpr std::array<Named<KeySource>, 2> key_source_names{
    {{"keyring", KeySource::keyring}, {"passphrase", KeySource::passphrase}}};

// All that the vault's file says of its key.
struct KeyRecipe {
    KeySource source = KeySource::passphrase;
    std::string salt;  // for the keyring, the key's name there

    bool operator==(const KeyRecipe&) const = default;
};

KeyRecipe read_recipe(const Field& field);
Json to_json(const KeyRecipe& recipe);

struct VaultKey {
    KeyRecipe recipe;
    Sensitive bytes;
};

// It reads or asks for the passphrase once at most. All but `discard` throw, naming the cause.
class KeyMaker {
public:
    KeyMaker(const UserContext& owner, Prompting prompting) : owner_(&owner), prompting_(prompting) {}

    // Left to choose: the passphrase file if one is named, or else the keyring, or else a typed passphrase.
    VaultKey make_new(std::optional<KeySource> wanted);
    // For a new key that no vault came to use.
    void discard(const VaultKey& key) const;
    // Whether it is the right one, only the vault can tell.
    VaultKey recover(const KeyRecipe& recipe);

private:
    const Sensitive& passphrase(bool is_new, std::string_view why_not_keyring);

    const UserContext* owner_;
    Prompting prompting_;
    std::optional<Sensitive> passphrase_;
};

}  // namespace cordon
