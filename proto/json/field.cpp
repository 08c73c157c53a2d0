#include "proto/json/field.hpp"

#include <charconv>

namespace cordon {

Field Document::root() {
    return {this, &root_, "", root_.line};
}

std::string Field::place() const {
    return line_ == 0 ? document_->name_ : concat(document_->name_, ":", line_);
}

std::string Field::path_of(std::string_view key) const {
    return path_.empty() ? std::string(key) : concat(path_, ".", key);
}

void Field::record(std::string_view message) const {
    if (!document_->mistake_) document_->mistake_ = error(place(), ": ", message);
}

void Field::reject(std::string_view complaint) const {
    record(concat(path_.empty() ? std::string("the document") : quote(path_), " ", complaint));
}

bool Field::expect(Json::Kind kind, std::string_view description) const {
    if (value_ != nullptr && !is(kind)) reject(concat("must be ", description));
    return is(kind);
}

void Field::only(std::initializer_list<std::string_view> keys) const {
    if (!expect(Json::Kind::object, "an object")) return;
    for (const Json& member : value_->items) {
        if (contains(keys, member.key)) continue;
        return (*this)[member.key].record(
            concat("unknown key ", quote(path_of(member.key)), suggestion(member.key, keys)));
    }
}

Field Field::operator[](std::string_view key) const {
    const Json* member = expect(Json::Kind::object, "an object") ? value_->find(key) : nullptr;
    return {document_, member, path_of(key), member != nullptr ? member->line : line_};
}

Field Field::required(std::string_view key) const {
    Field member = (*this)[key];
    if (!member) member.reject("is missing");
    return member;
}

std::vector<Field> Field::children(Json::Kind kind, std::string_view description) const {
    std::vector<Field> all;
    if (!expect(kind, description)) return all;
    all.reserve(value_->items.size());
    for (const Json& item : value_->items) {
        std::string path =
            kind == Json::Kind::object ? path_of(item.key) : concat(path_, "[", all.size(), "]");
        all.push_back({document_, &item, std::move(path), item.line});
    }
    return all;
}

std::string Field::bytes() const {
    if (value_ == nullptr) return {};
    if (value_->kind == Json::Kind::string) return value_->text;
    std::optional<std::string> bytes;
    if (is(Json::Kind::object) && value_->items.size() == 1 && value_->find("base64") != nullptr) {
        bytes = from_base64((*this)["base64"].text());
        if (!bytes) reject("is not valid base64");
    } else {
        reject("must be a string");
    }
    return std::move(bytes).value_or("");
}

std::string Field::text() const {
    std::string content = bytes();
    if (content.find('\0') != std::string::npos) reject("must not hold a NUL");
    return content;
}

std::vector<std::string> Field::texts() const {
    std::vector<std::string> all;
    // Fields are only needed to say where a mistake is.
    const auto is_plain = [](const Json& item) {
        return item.kind == Json::Kind::string && item.text.find('\0') == std::string::npos;
    };
    if (is(Json::Kind::array) && std::ranges::all_of(value_->items, is_plain)) {
        all.reserve(value_->items.size());
        for (const Json& item : value_->items) all.push_back(item.text);
        return all;
    }
    for (const Field& element : elements()) all.push_back(element.text());
    return all;
}

bool Field::boolean() const {
    return expect(Json::Kind::boolean, "true or false") && value_->text == "true";
}

uint64_t Field::integer(uint64_t least, uint64_t most) const {
    if (value_ == nullptr) return 0;
    std::string_view digits = is(Json::Kind::number) ? std::string_view(value_->text) : "";
    if (digits.ends_with(".0")) digits.remove_suffix(2);
    uint64_t number = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), number);
    if (failure == std::errc() && end == digits.end() && number >= least && number <= most) return number;
    reject(concat("must be a whole number from ", least, " to ", most));
    return 0;
}

size_t Field::index_among(std::span<const std::string_view> names) const {
    const std::string name = text();
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<size_t>(found - names.begin());
    if (value_ != nullptr) reject(concat("is ", quote(name), " but must be one of: ", join(names, ", ")));
    return 0;
}

}  // namespace cordon
