#include "orchestrator/vault/vault.hpp"

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/state/store.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon {
namespace {

constexpr int format_version = 1;
constexpr std::string_view check_label = "cordon vault check";

Store store_of(const UserContext& owner) {
    return {owner, "vault.json", format_version};
}

std::string label_for(std::string_view name) {
    return concat("cordon secret ", name);
}

Json to_json(const crypto::Sealed& sealed) {
    return Json::object()
        .set("iv", Json::bytes(to_hex(sealed.iv)))
        .set("ciphertext", Json::bytes(to_hex(sealed.ciphertext)))
        .set("tag", Json::bytes(to_hex(sealed.tag)));
}

// A malformed entry is one that does not open; the others still do.
std::optional<Sensitive> open_entry(const Json& entry, const VaultKey& key, std::string_view label) {
    crypto::Sealed sealed;
    for (const auto& [name, part] :
         {std::pair{"iv", &sealed.iv}, {"ciphertext", &sealed.ciphertext}, {"tag", &sealed.tag}}) {
        const Json* text = entry.find(name);
        const std::optional<Sensitive> bytes = text != nullptr ? crypto::from_hex(text->text) : std::nullopt;
        if (!bytes) return std::nullopt;
        *part = bytes->view();
    }
    return crypto::unseal(key.bytes, label, sealed);
}

struct Contents {
    std::optional<KeyRecipe> recipe;  // nothing if there is no vault yet
    Json check;                       // an empty value, which tells a wrong key from a changed entry
    std::map<std::string, Json> entries;
};

Contents parse(const Json& json, const Store& store) {
    Contents contents;
    if (json.items.size() == 1) return contents;
    Document document(json, printable(store.path()));
    const Field root = document.root();
    contents.recipe = read_recipe(root.required("key"));
    if (const Field check = root.required("check")) contents.check = *check.value();
    for (const Field& entry : root.required("secrets").members()) {
        contents.entries[std::string(entry.key())] = *entry.value();
    }
    or_throw(document.status());
    return contents;
}

void change(const Store& store, const std::function<void(Contents&)>& edit) {
    store.update([&](Json& json) {
        Contents contents = parse(json, store);
        edit(contents);
        if (!contents.recipe) return;
        Json secrets = Json::object();
        for (auto& [name, entry] : contents.entries) secrets.set(name, std::move(entry));
        json = Json::object()
                   .set("version", Json::integer(format_version))
                   .set("key", to_json(*contents.recipe))
                   .set("check", std::move(contents.check))
                   .set("secrets", std::move(secrets));
    });
}

VaultKey unlock(const Contents& contents, const KeyRecipe& recipe, KeyMaker& maker) {
    VaultKey key = maker.recover(recipe);
    // Any entry proves the key as well, so damage to the check loses nothing.
    const auto opens = [&](const auto& entry) {
        return open_entry(entry.second, key, label_for(entry.first)).has_value();
    };
    if (open_entry(contents.check, key, check_label) || std::ranges::any_of(contents.entries, opens))
        return key;
    throw Failure(recipe.source == KeySource::passphrase
                      ? "wrong passphrase for the vault; spaces count, and so does how accents are encoded"
                      : "the key in the keyring is not this vault's");
}

// Nothing if another process made the vault first. The lock is not held while the user types.
std::optional<VaultKey> create(const Store& store, KeyMaker& maker, std::optional<KeySource> source) {
    VaultKey key = maker.make_new(source);
    bool is_first = false;
    try {
        change(store, [&](Contents& contents) {
            is_first = !contents.recipe;
            if (is_first) contents = {key.recipe, to_json(crypto::seal(key.bytes, check_label, "")), {}};
        });
    } catch (const Failure&) {
        maker.discard(key);
        throw;
    }
    if (is_first) return key;
    maker.discard(key);
    return std::nullopt;
}

VaultKey unlock_or_create(const UserContext& owner, Prompting prompting, std::optional<KeySource> source) {
    const Store store = store_of(owner);
    KeyMaker maker(owner, prompting);
    for (;;) {
        const Contents contents = parse(store.read(), store);
        if (contents.recipe && source && source != contents.recipe->source) {
            throw Failure("the vault already takes its key from the ",
                          name_of(key_source_names, contents.recipe->source), "; to start anew, remove ",
                          quote(store.path()));
        }
        if (contents.recipe) return unlock(contents, *contents.recipe, maker);
        if (const std::optional<VaultKey> key = create(store, maker, source)) return *key;
    }
}

SecretValues decrypt(const UserContext& owner, const std::set<std::string>& names, Prompting prompting) {
    const Store store = store_of(owner);
    const Contents contents = parse(store.read(), store);
    for (const std::string& name : names) {
        if (contents.entries.contains(name)) continue;
        throw Failure("there is no secret ", quote(name), "; add it with `cordon secret set ",
                      printable(name), "`");
    }
    KeyMaker maker(owner, prompting);
    const VaultKey key = unlock(contents, contents.recipe.value_or(KeyRecipe()), maker);
    SecretValues values;
    for (const std::string& name : names) {
        const std::optional<Sensitive> value = open_entry(contents.entries.at(name), key, label_for(name));
        if (!value) {
            throw Failure("the secret ", quote(name), " in ", quote(store.path()),
                          " was tampered with or damaged; set it again");
        }
        values[name] = value->view();
    }
    return values;
}

}  // namespace

SecretValues read_secrets(const UserContext& owner, const std::set<std::string>& names, Prompting prompting) {
    if (names.empty()) return {};
    const auto record = [&](const char* refusal) {
        std::vector<std::string> words{"read"};
        words.insert(words.end(), names.begin(), names.end());
        const Json requester =
            describe_requester(prompting == Prompting::never ? "engine" : "cli", ::getpid());
        // The run's own line follows, and warns of a log that cannot be written.
        std::ignore = audit_decision(owner, "secret", requester, std::move(words), refusal);
    };
    try {
        SecretValues values = decrypt(owner, names, prompting);
        record("");
        return values;
    } catch (const Failure& cause) {
        record(cause.what());
        throw;
    }
}

Status check_secret_name(std::string_view name) {
    constexpr size_t longest = 128;
    const auto is_allowed = [](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
               contains(std::string_view("_.-"), letter);
    };
    if (!name.empty() && name.size() <= longest && name.front() != '-' &&
        std::ranges::all_of(name, is_allowed)) {
        return {};
    }
    return error("a secret's name is up to ", longest, " letters, digits, dots, dashes and underscores");
}

Status check_secret_value(std::string_view value) {
    const auto is_printable = [](unsigned char byte) { return byte >= ' ' && byte <= '~'; };
    if (value.empty()) return error("the value is empty");
    if (value.size() > longest_secret) return error("the value has more than ", longest_secret, " bytes");
    if (!std::ranges::all_of(value, is_printable)) {
        return error("the value is not one line of printable ASCII, so it cannot go in a header");
    }
    if (trim(value) != value)
        return error("the value starts or ends with a space, which a header would lose");
    return {};
}

std::set<std::string> secret_names(const UserContext& owner) {
    const Store store = store_of(owner);
    std::set<std::string> names;
    for (const auto& [name, entry] : parse(store.read(), store).entries) names.insert(name);
    return names;
}

void remove_secret(const UserContext& owner, const std::string& name) {
    change(store_of(owner), [&](Contents& contents) {
        if (contents.entries.erase(name) == 0) {
            throw Failure("there is no secret ", quote(name), "; see `cordon secret list`");
        }
    });
}

OpenVault::OpenVault(const UserContext& owner, Prompting prompting, std::optional<KeySource> source)
    : owner_(owner), key_(unlock_or_create(owner, prompting, source)) {}

void OpenVault::set(const std::string& name, std::string_view value) const {
    or_throw(check_secret_name(name));
    or_throw(check_secret_value(value));
    change(store_of(owner_), [&](Contents& contents) {
        if (contents.recipe != key_.recipe) throw Failure("the vault was replaced meanwhile; try again");
        contents.check = to_json(crypto::seal(key_.bytes, check_label, ""));
        contents.entries[name] = to_json(crypto::seal(key_.bytes, label_for(name), value));
    });
}

}  // namespace cordon
