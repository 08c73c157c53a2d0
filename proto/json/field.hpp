// Typed reading of a Json tree, with messages that give file, line and key.
//
// The first mistake is kept and reading goes on with empty values, so a reader is written as
// straight-line code and asks for the Document's status once, at its end.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "proto/json/value.hpp"

namespace cordon {

class Field;

class Document {
public:
    Document(Json root, std::string_view name) : root_(std::move(root)), name_(name) {}

    Field root();
    Status status() const { return mistake_ ? Status(*mistake_) : Status(); }

private:
    friend class Field;
    Json root_;
    std::string name_;
    std::optional<Error> mistake_;
};

template <typename Value>
struct Named {
    std::string_view name;
    Value value;
};

template <typename Names, typename Value>
std::string_view name_of(const Names& names, Value value) {
    return std::ranges::find_if(names, [&](const auto& named) { return named.value == value; })->name;
}

class Field {
public:
    explicit operator bool() const { return value_ != nullptr; }
    bool is(Json::Kind kind) const { return value_ != nullptr && value_->kind == kind; }
    std::string_view key() const { return value_ != nullptr ? value_->key : std::string_view(); }
    // Null if it is absent.
    const Json* value() const { return value_; }
    // "file:line", or only the name if the lines are 0.
    std::string place() const;

    // Requires an object with no other keys than these.
    void only(std::initializer_list<std::string_view> keys) const;
    Field operator[](std::string_view key) const;
    Field required(std::string_view key) const;

    // An absent field reads as empty, false or zero.
    std::vector<Field> elements() const { return children(Json::Kind::array, "a list"); }
    std::vector<Field> members() const { return children(Json::Kind::object, "an object"); }
    // A string or {"base64": …}.
    std::string bytes() const;
    // The same, without NUL.
    std::string text() const;
    std::vector<std::string> texts() const;
    bool boolean() const;
    uint64_t integer(uint64_t least, uint64_t most) const;

    template <typename Value, size_t Count>
    Value choice(const std::array<Named<Value>, Count>& choices) const {
        std::array<std::string_view, Count> names;
        std::ranges::transform(choices, names.begin(), &Named<Value>::name);
        return choices[index_among(names)].value;
    }

    // Records `file:line: "key" COMPLAINT`.
    void reject(std::string_view complaint) const;

private:
    friend class Document;
    Field(Document* document, const Json* value, std::string path, size_t line)
        : document_(document), value_(value), path_(std::move(path)), line_(line) {}

    std::string path_of(std::string_view key) const;
    void record(std::string_view message) const;
    bool expect(Json::Kind kind, std::string_view description) const;
    std::vector<Field> children(Json::Kind kind, std::string_view description) const;
    size_t index_among(std::span<const std::string_view> names) const;

    Document* document_;
    const Json* value_;
    std::string path_;
    size_t line_;
};

}  // namespace cordon
