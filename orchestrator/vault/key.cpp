#include "orchestrator/vault/key.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <list>
#include <mutex>

#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/vault/keyring.hpp"
#include "orchestrator/vault/secret_input.hpp"
#include "proto/base/fd.hpp"

namespace cordon {
namespace {

constexpr size_t salt_size = 16;
constexpr size_t longest_passphrase = 4096;
constexpr std::array<Named<uint64_t>, 3> scrypt_costs{
    {{"N", crypto::scrypt_n}, {"r", crypto::scrypt_r}, {"p", crypto::scrypt_p}}};

Keyring keyring_of(const UserContext& owner, Prompting prompting) {
    return {owner, std::chrono::seconds(prompting == Prompting::never ? 10 : 60)};
}

// One at a time and remembered, so that a daemon's many runs cost the memory and the time of one.
Sensitive derive(const Sensitive& passphrase, const std::string& salt) {
    struct Derived {
        std::string salt;
        Sensitive passphrase;
        Sensitive key;
    };
    constexpr size_t most_remembered = 4;
    static std::mutex turn;
    static std::list<Derived> recent;
    const std::scoped_lock lock(turn);
    for (const Derived& each : recent) {
        if (each.salt == salt && each.passphrase.view() == passphrase.view()) return each.key;
    }
    recent.push_front({salt, passphrase, crypto::scrypt(passphrase.view(), salt)});
    if (recent.size() > most_remembered) recent.pop_back();
    return recent.front().key;
}

Sensitive read_passphrase(const std::string& path, Prompting prompting) {
    const std::string what = concat("the passphrase file ", quote(path));
    const bool may_wait = prompting != Prompting::never;
    const Fd file(::open(path.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC | (may_wait ? 0 : O_NONBLOCK)));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) throw Failure(os_error("cannot open ", what));
    if (!may_wait && !S_ISREG(status.st_mode)) throw Failure(what, " is not a regular file");
    const Sensitive passphrase = read_sensitive(file.get(), longest_passphrase, what);
    if (passphrase.view().empty()) throw Failure(what, " is empty");
    return passphrase;
}

std::optional<Sensitive> ask_for_passphrase(bool is_new) {
    std::optional<Sensitive> typed =
        ask_unseen(is_new ? "Passphrase for the new vault: " : "Vault passphrase: ");
    if (typed && typed->view().empty()) throw Failure("the passphrase is empty");
    if (!typed || !is_new) return typed;
    const std::optional<Sensitive> again = ask_unseen("The same again: ");
    if (!again || again->view() != typed->view()) throw Failure("the passphrases differ");
    return typed;
}

}  // namespace

KeyRecipe read_recipe(const Field& field) {
    KeyRecipe recipe{field.required("source").choice(key_source_names), {}};
    const Field salt = field.required(recipe.source == KeySource::keyring ? "id" : "salt");
    recipe.salt = crypto::from_hex(salt.text()).value_or(Sensitive()).view();
    if (recipe.salt.size() != salt_size) salt.reject(concat("must be ", salt_size, " bytes in hex"));
    if (recipe.source == KeySource::keyring) return recipe;
    // Other costs could make the key easy to guess, or take all memory.
    for (const auto& [name, cost] : scrypt_costs) {
        if (field.required(name).integer(0, INT64_MAX) != cost) field[name].reject(concat("must be ", cost));
    }
    return recipe;
}

Json to_json(const KeyRecipe& recipe) {
    Json json = Json::object().set("source", Json::bytes(name_of(key_source_names, recipe.source)));
    json.set(recipe.source == KeySource::keyring ? "id" : "salt", Json::bytes(to_hex(recipe.salt)));
    if (recipe.source == KeySource::keyring) return json;
    for (const auto& [name, cost] : scrypt_costs) json.set(name, Json::integer(static_cast<int64_t>(cost)));
    return json;
}

const Sensitive& KeyMaker::passphrase(bool is_new, std::string_view why_not_keyring) {
    if (passphrase_) return *passphrase_;
    if (const std::optional<std::string> file = passphrase_file(*owner_)) {
        return passphrase_.emplace(read_passphrase(*file, prompting_));
    }
    if (prompting_ == Prompting::on_the_terminal) {
        if (const std::optional<Sensitive> typed = ask_for_passphrase(is_new))
            return passphrase_.emplace(*typed);
    }
    throw Failure("the vault needs a passphrase, which cannot be asked for here; ",
                  "set CORDON_PASSPHRASE_FILE to a file that holds it",
                  why_not_keyring.empty() ? "" : ", or mend the keyring: ", why_not_keyring);
}

VaultKey KeyMaker::make_new(std::optional<KeySource> wanted) {
    const std::string salt(crypto::random_bytes(salt_size).view());
    std::string why_not_keyring;
    if (wanted ? wanted == KeySource::keyring : !passphrase_file(*owner_)) {
        try {
            const Sensitive key = crypto::random_bytes(crypto::key_size);
            keyring_of(*owner_, prompting_).store(to_hex(salt), key);
            return {{KeySource::keyring, salt}, key};
        } catch (const Failure& cause) {
            if (wanted) throw Failure("cannot put the vault's key in the keyring: ", cause.what());
            why_not_keyring = cause.what();
        }
    }
    // Named first: g++ 12 frees a nested aggregate twice if a later member throws.
    const Sensitive key = derive(passphrase(true, why_not_keyring), salt);
    return {{KeySource::passphrase, salt}, key};
}

void KeyMaker::discard(const VaultKey& key) const {
    if (key.recipe.source == KeySource::keyring)
        keyring_of(*owner_, prompting_).forget(to_hex(key.recipe.salt));
}

VaultKey KeyMaker::recover(const KeyRecipe& recipe) {
    if (recipe.source == KeySource::passphrase) return {recipe, derive(passphrase(false, {}), recipe.salt)};
    try {
        return {recipe, keyring_of(*owner_, prompting_).look_up(to_hex(recipe.salt))};
    } catch (const Failure& cause) {
        throw Failure("cannot get the vault's key from the keyring: ", cause.what());
    }
}

}  // namespace cordon
