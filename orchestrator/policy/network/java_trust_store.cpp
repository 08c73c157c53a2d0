#include "orchestrator/policy/network/java_trust_store.hpp"

#include <cstdint>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

std::string big_endian(uint64_t number, size_t size) {
    std::string bytes;
    for (size_t left = size; left > 0; --left) bytes += static_cast<char>(number >> (8 * (left - 1)));
    return bytes;
}

std::string with_length(std::string_view bytes, size_t length_size) {
    return concat(big_endian(bytes.size(), length_size), bytes);
}

}  // namespace

std::string java_trust_store(std::string_view pem) {
    constexpr uint32_t magic = 0xfeedfeed;
    constexpr uint32_t version = 2;
    constexpr uint32_t trusted_certificate = 2;
    constexpr uint64_t creation_time = 0;
    // Java checks the closing digest only against a password.
    constexpr size_t digest_size = 20;

    std::string entries;
    size_t count = 0;
    // base64 has no dash, so these are the marks and what lies between them.
    const std::vector<std::string_view> parts = split(pem, '-');
    for (size_t i = 1; i < parts.size(); ++i) {
        if (parts[i - 1] != "BEGIN CERTIFICATE") continue;
        std::string digits(parts[i]);
        std::erase_if(digits, [](char letter) { return letter <= ' '; });
        const std::optional<std::string> certificate = from_base64(digits);
        if (!certificate) continue;
        entries +=
            concat(big_endian(trusted_certificate, 4), with_length(concat(++count), 2),
                   big_endian(creation_time, 8), with_length("X.509", 2), with_length(*certificate, 4));
    }
    return concat(big_endian(magic, 4), big_endian(version, 4), big_endian(count, 4), entries,
                  std::string(digest_size, '\0'));
}

}  // namespace cordon
