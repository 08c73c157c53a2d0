#include "orchestrator/policy/resolve/git_objects.hpp"

#include <zlib.h>

#include "orchestrator/support/scope.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_packs = 100;
constexpr size_t piece_size = 4096;
enum PackedType : uint8_t { packed_blob = 3, delta_by_offset = 6, delta_by_name = 7 };

std::string bytes_at(int file, uint64_t offset, size_t length) {
    std::string bytes(length, '\0');
    bytes.resize(static_cast<size_t>(
        std::max<ssize_t>(0, ::pread(file, bytes.data(), length, static_cast<off_t>(offset)))));
    return bytes;
}

uint64_t number_at(int file, uint64_t offset, size_t length) {
    uint64_t number = 0;
    for (const char byte : bytes_at(file, offset, length)) number = number << 8U | static_cast<uint8_t>(byte);
    return number;
}

// Zero once there is none left, which ends any number.
uint8_t take_byte(std::string_view& text) {
    if (text.empty()) return 0;
    const auto byte = static_cast<uint8_t>(text.front());
    text.remove_prefix(1);
    return byte;
}

void skip_number(std::string_view& text) {
    while (take_byte(text) >= 0x80) {
    }
}

std::optional<uint64_t> offset_in(int index, std::string_view name) {
    constexpr uint64_t counts = 8;
    constexpr uint64_t names = counts + 1024;
    constexpr uint64_t is_far = 0x8000'0000;
    if (bytes_at(index, 0, counts) != std::string_view("\377tOc\0\0\0\2", counts)) return std::nullopt;
    const uint64_t all = number_at(index, names - 4, 4);
    for (uint64_t low = 0, high = all; low < high;) {
        const uint64_t middle = (low + high) / 2;
        const int order = bytes_at(index, names + middle * name.size(), name.size()).compare(name);
        if (order != 0) {
            (order < 0 ? low : high) = order < 0 ? middle + 1 : middle;
            continue;
        }
        const uint64_t offsets = names + all * (name.size() + 4);
        const uint64_t offset = number_at(index, offsets + 4 * middle, 4);
        return offset < is_far ? offset : number_at(index, offsets + 4 * all + 8 * (offset - is_far), 8);
    }
    return std::nullopt;
}

uint64_t take_distance(std::string_view& text) {
    uint8_t byte = take_byte(text);
    uint64_t distance = byte & 0x7fU;
    while (byte >= 0x80) {
        byte = take_byte(text);
        distance = (distance + 1) << 7U | (byte & 0x7fU);
    }
    return distance;
}

// Each of `bits` says whether one byte of the number is written.
size_t take_sparse_number(std::string_view& text, unsigned bits) {
    size_t number = 0;
    for (unsigned shift = 0; bits != 0; bits >>= 1U, shift += 8) {
        if ((bits & 1U) != 0) number |= size_t{take_byte(text)} << shift;
    }
    return number;
}

std::optional<std::string> patched(std::string_view base, std::string_view delta) {
    skip_number(delta);
    skip_number(delta);
    std::string result;
    while (!delta.empty()) {
        const unsigned code = take_byte(delta);
        const bool copies = code >= 0x80;
        const size_t start = copies ? take_sparse_number(delta, code & 0xfU) : 0;
        size_t length = copies ? take_sparse_number(delta, code >> 4U & 7U) : code;
        if (length == 0) length = 0x10000;
        const std::string_view source = copies ? base : delta;
        if (start + length > source.size() || result.size() + length > largest_blob) return std::nullopt;
        result += source.substr(start, length);
        if (!copies) delta.remove_prefix(length);
    }
    return result;
}

}  // namespace

std::optional<std::string> GitObjects::blob(std::string_view name) {
    if (std::optional<std::string> content = loose(name)) return content;
    if (!packs_) {
        packs_.emplace();
        const Result<std::vector<FolderEntry>> entries = list_folder(join_path(folder_, "pack"));
        for (const FolderEntry& entry : entries.or_empty()) {
            if (!entry.name.ends_with(".idx") || packs_->size() == most_packs) continue;
            const std::string stem = concat(folder_, "/pack/", entry.name.substr(0, entry.name.size() - 3));
            packs_->push_back({open_(stem + "idx"), open_(stem + "pack")});
        }
    }
    for (const Pack& pack : *packs_) {
        if (std::optional<std::string> content = packed(pack, name)) return content;
    }
    return std::nullopt;
}

std::optional<std::string> GitObjects::loose(std::string_view name) {
    const std::string hex = to_hex(name);
    const Fd file = open_(concat(folder_, "/", hex.substr(0, 2), "/", hex.substr(2)));
    const std::optional<std::string> object = file ? inflate(file.get(), 0) : std::nullopt;
    if (!object || !object->starts_with("blob ")) return std::nullopt;
    return object->substr(object->find('\0') + 1);
}

std::optional<std::string> GitObjects::packed(const Pack& pack, std::string_view name) {
    constexpr size_t longest_header = 64;
    std::vector<std::string> deltas;
    for (std::optional<uint64_t> offset = offset_in(pack.index.get(), name); offset;) {
        const std::string header = bytes_at(pack.data.get(), *offset, longest_header);
        std::string_view rest = header;
        const unsigned type = header.empty() ? 0 : static_cast<uint8_t>(header.front()) >> 4U & 7U;
        skip_number(rest);
        std::optional<uint64_t> base;
        if (type == delta_by_offset) base = *offset - take_distance(rest);
        if (type == delta_by_name && rest.size() >= name.size()) {
            base = offset_in(pack.index.get(), rest.substr(0, name.size()));
            rest.remove_prefix(name.size());
        }
        if (!base && type != packed_blob) break;
        std::optional<std::string> content = inflate(pack.data.get(), *offset + header.size() - rest.size());
        if (content && base) {
            deltas.push_back(std::move(*content));
            offset = base;
            continue;
        }
        for (; content && !deltas.empty(); deltas.pop_back()) {
            content = budget_ > content->size() ? patched(*content, deltas.back()) : std::nullopt;
            if (content) budget_ -= std::min(budget_, content->size());
        }
        return content;
    }
    return std::nullopt;
}

std::optional<std::string> GitObjects::inflate(int file, uint64_t offset) {
    z_stream stream{};
    if (::inflateInit(&stream) != Z_OK) return std::nullopt;
    const Deferred end([&] { ::inflateEnd(&stream); });
    std::string input;
    std::string content;
    int state = Z_OK;
    for (; state == Z_OK && budget_ >= piece_size && content.size() <= largest_blob; budget_ -= piece_size) {
        if (stream.avail_in == 0) {
            input = bytes_at(file, offset, piece_size);
            offset += input.size();
            stream.next_in = reinterpret_cast<Bytef*>(input.data());
            stream.avail_in = static_cast<uInt>(input.size());
        }
        std::array<char, piece_size> piece;
        stream.next_out = reinterpret_cast<Bytef*>(piece.data());
        stream.avail_out = piece_size;
        state = ::inflate(&stream, Z_NO_FLUSH);
        content += std::string_view(piece.data(), piece_size).substr(0, piece_size - stream.avail_out);
    }
    return state == Z_STREAM_END ? std::optional(std::move(content)) : std::nullopt;
}

}  // namespace cordon
