#include "proto/json/value.hpp"

namespace cordon {
namespace {

void write_string(std::string& out, std::string_view text) {
    out += '"';
    const char* plain = text.data();  // the start of what needs no escape and is not written yet
    for (const char& letter : text) {
        const auto code = static_cast<uint8_t>(letter);
        if (code >= 0x20 && code != 0x7f && letter != '"' && letter != '\\') continue;
        out.append(plain, static_cast<size_t>(&letter - plain));
        plain = &letter + 1;
        out += '\\';
        if (letter == '"' || letter == '\\') {
            out += letter;
        } else if (letter == '\n') {
            out += 'n';
        } else {
            out.append("u00").append(to_hex({&letter, 1}));
        }
    }
    out.append(plain, static_cast<size_t>(text.data() + text.size() - plain));
    out += '"';
}

bool is_container(const Json& value) {
    return value.kind == Json::Kind::array || value.kind == Json::Kind::object;
}

bool fits_on_a_line(const Json& container) {
    constexpr size_t width = 100;
    size_t length = 0;
    for (const Json& item : container.items) length += item.key.size() + item.text.size() + 4;
    const bool is_record = container.kind == Json::Kind::object && container.items.size() <= 3;
    return (length <= width || is_record) && std::ranges::none_of(container.items, is_container);
}

void write_value(std::string& out, const Json& value, JsonLayout layout, size_t depth) {
    if (value.kind == Json::Kind::string) return write_string(out, value.text);
    if (!is_container(value)) return append(out, value.kind == Json::Kind::null ? "null" : value.text);

    const bool is_object = value.kind == Json::Kind::object;
    const std::string_view space = layout == JsonLayout::indented ? " " : "";
    const bool broken = layout == JsonLayout::indented && !fits_on_a_line(value);
    const auto new_line = [&](size_t level) { out.append("\n").append(2 * level, ' '); };
    out += is_object ? '{' : '[';
    for (const Json& item : value.items) {
        if (&item != value.items.data()) out.append(",").append(broken ? "" : space);
        if (broken) new_line(depth + 1);
        if (is_object) {
            write_string(out, item.key);
            out.append(":").append(space);
        }
        write_value(out, item, layout, depth + 1);
    }
    if (broken) new_line(depth);
    out += is_object ? '}' : ']';
}

}  // namespace

Json Json::leaf(Kind kind, std::string_view text) {
    Json value;
    value.kind = kind;
    value.text = text;
    return value;
}

Json Json::bytes(std::string_view value) {
    if (is_utf8(value)) return leaf(Kind::string, value);
    return object().set("base64", leaf(Kind::string, to_base64(value)));
}

Json& Json::add(Json element) {
    if (items.empty()) items.reserve(4);
    items.push_back(std::move(element));
    return *this;
}

Json& Json::set(std::string_view name, Json member) & {
    member.key = name;
    if (items.empty()) items.reserve(4);
    items.push_back(std::move(member));
    return *this;
}

const Json* Json::find(std::string_view name) const {
    if (kind != Kind::object) return nullptr;
    const auto found = std::ranges::find(items, name, &Json::key);
    return found == items.end() ? nullptr : &*found;
}

std::string to_text(const Json& value, JsonLayout layout) {
    std::string out;
    write_value(out, value, layout, 0);
    return out;
}

}  // namespace cordon
