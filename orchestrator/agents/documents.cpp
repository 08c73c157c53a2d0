#include "orchestrator/agents/documents.hpp"

#include "proto/rules/glob.hpp"

namespace cordon::agents {
namespace {

using Kind = Json::Kind;

bool is_object(const Json* value) {
    return value != nullptr && value->kind == Kind::object;
}

bool are_same(const Json* left, const Json* right) {
    return left == nullptr || right == nullptr ? left == right : is_same(*left, *right);
}

// A command chooses how many members there are, so none is looked for by going through them all.
class Members {
public:
    explicit Members(const Json& object) {
        for (const Json& member : object.items) by_name_[member.key] = &member;
    }

    const Json* operator[](std::string_view name) const {
        const auto found = by_name_.find(name);
        return found == by_name_.end() ? nullptr : found->second;
    }

private:
    std::map<std::string_view, const Json*> by_name_;
};

bool is_plain_text(std::string_view text) {
    const auto is_alphanumeric = [](char letter) {
        return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
               (letter >= '0' && letter <= '9');
    };
    const auto is_plain = [&](char letter) {
        return is_alphanumeric(letter) || contains(std::string_view(" ._~+/=:@-"), letter);
    };
    // A placeholder means nothing to the next sandbox.
    return !text.empty() && is_alphanumeric(text.front()) && std::ranges::all_of(text, is_plain) &&
           !text.starts_with("cordon_placeholder_");
}

bool fits(const Json& value, const Json& shape) {
    if (shape.kind == Kind::array)
        return value.kind == Kind::string && std::ranges::count(shape.items, value.text, &Json::text) > 0;
    if (shape.kind != Kind::boolean) return false;
    return value.kind == Kind::string ? is_plain_text(value.text)
                                      : value.kind == Kind::number || value.kind == Kind::boolean;
}

// A list is shared whole, less what does not fit in its elements.
Json shared_elements(const Json& list, const Json& shape) {
    Json shared = Json::array();
    for (const Json& element : list.items) {
        if (fits(element, shape)) shared.add(element);
        if (!is_object(&element) || !is_object(&shape)) continue;
        if (Json part = split_login(element, shape).shared; !part.items.empty()) shared.add(std::move(part));
    }
    return shared;
}

}  // namespace

Json object_in(const Json& object, std::string_view name) {
    const Json* member = object.find(name);
    return is_object(member) ? *member : Json::object();
}

void put_member(Json& object, std::string_view name, Json member) {
    member.key = name;
    const auto found = std::ranges::find(object.items, name, &Json::key);
    (found == object.items.end() ? object.items.emplace_back() : *found) = std::move(member);
}

bool is_same(const Json& left, const Json& right) {
    if (left.kind != right.kind || left.text != right.text || left.items.size() != right.items.size())
        return false;
    if (left.kind != Kind::object) return std::ranges::equal(left.items, right.items, is_same);
    const Members others(right);
    return std::ranges::all_of(left.items,
                               [&](const Json& member) { return are_same(&member, others[member.key]); });
}

Json overlaid(Json lower, const Json& upper) {
    for (const Json& member : upper.items) {
        put_member(lower, member.key,
                   is_object(&member) ? overlaid(object_in(lower, member.key), member) : member);
    }
    return lower;
}

Json merged(const Json& base, const Json& preferred, const Json& other, Depth depth) {
    const Members in_base(base);
    const Members in_preferred(preferred);
    const Members in_other(other);
    Json result = Json::object();
    const auto settle = [&](const std::string& name) {
        const Json* was = in_base[name];
        const Json* first = in_preferred[name];
        const Json* second = in_other[name];
        const Json* chosen = first;
        if (are_same(first, was) || (first == nullptr && !are_same(second, was))) {
            chosen = second;
        } else if (depth == Depth::any && is_object(first) && is_object(second)) {
            result.set(name, merged(object_in(base, name), *first, *second, depth));
            return;
        }
        if (chosen != nullptr) result.set(name, *chosen);
    };
    for (const Json& member : other.items) settle(member.key);
    for (const Json& member : preferred.items) {
        if (in_other[member.key] == nullptr) settle(member.key);
    }
    return result;
}

Json filled_in(Json pattern, const std::map<std::string, std::string>& values) {
    const auto fill = [&](std::string& text) {
        const auto value = values.find(text);
        if (value == values.end()) return true;
        text = value->second;
        return !text.empty() && is_utf8(text);
    };
    for (Json& item : std::exchange(pattern.items, {})) {
        if (!fill(item.key) || !fill(item.text)) continue;
        Json filled = filled_in(item, values);
        if (filled.items.empty() && !item.items.empty()) continue;
        if (pattern.kind == Kind::object) {
            put_member(pattern, item.key, std::move(filled));
        } else {
            pattern.add(std::move(filled));
        }
    }
    return pattern;
}

LoginParts split_login(const Json& document, const Json& shape) {
    LoginParts parts;
    for (const Json& member : document.items) {
        const auto rule = std::ranges::find_if(shape.items, [&](const Json& each) {
            return is_plain_text(member.key) && name_matches(each.key, member.key);
        });
        if (rule == shape.items.end()) {
            parts.rest.add(member);
        } else if (is_object(&member) && is_object(&*rule)) {
            LoginParts inner = split_login(member, *rule);
            if (inner.shared.items.empty() || !inner.rest.items.empty())
                parts.rest.set(member.key, std::move(inner.rest));
            if (!inner.shared.items.empty()) parts.shared.set(member.key, std::move(inner.shared));
        } else if (Json list = shared_elements(member, *rule);
                   member.kind == Kind::array && !list.items.empty()) {
            parts.shared.set(member.key, std::move(list));
        } else {
            (fits(member, *rule) ? parts.shared : parts.rest).add(member);
        }
    }
    return parts;
}

}  // namespace cordon::agents
