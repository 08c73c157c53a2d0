#include "orchestrator/tools/signature.hpp"

#include "orchestrator/support/failure.hpp"
#include "orchestrator/tools/canonical_json.hpp"
#include "proto/json/field.hpp"

namespace cordon {
namespace {

Json without(std::string_view key, Json manifest) {
    std::erase_if(manifest.items, [&](const Json& member) { return member.key == key; });
    return manifest;
}

std::string read_hex(const Field& field, size_t size) {
    std::string bytes(crypto::from_hex(field.text()).value_or(Sensitive()).view());
    if (bytes.size() != size)
        field.reject(concat("must be ", size, " raw bytes, as ", 2 * size, " hex digits"));
    return bytes;
}

}  // namespace

Json signed_with(const Sensitive& private_key, Json manifest) {
    const std::optional<std::string> public_key = crypto::public_key_of(private_key);
    if (!public_key) throw Failure("the key is not an Ed25519 private key in PEM, or it has a password");
    manifest = without("publicKey", without("signature", std::move(manifest)));
    manifest.set("publicKey", Json::bytes(to_hex(*public_key)));
    const std::string signature = crypto::sign(private_key, canonical_json(manifest));
    return std::move(manifest).set("signature", Json::bytes(to_hex(signature)));
}

std::string verified_signer(const Json& manifest, const std::string& name) {
    if (manifest.find("signature") == nullptr) return {};
    Document document(manifest, name);
    const std::string signature = read_hex(document.root()["signature"], crypto::signature_size);
    const std::string public_key = read_hex(document.root().required("publicKey"), crypto::key_size);
    or_throw(document.status());
    if (!crypto::verify(public_key, canonical_json(without("signature", manifest)), signature)) {
        throw Failure(name,
                      ": the signature does not match, so the manifest was changed after it was signed; ",
                      "get it again from its author");
    }
    return to_hex(public_key);
}

}  // namespace cordon
