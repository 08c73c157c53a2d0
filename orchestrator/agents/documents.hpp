// Combines and takes apart the JSON objects in which agents keep their settings and logins. Pure.
#pragma once

#include <map>

#include "proto/json/value.hpp"

namespace cordon::agents {

// An empty object if there is none.
Json object_in(const Json& object, std::string_view name);
// Replaces or adds it.
void put_member(Json& object, std::string_view name, Json member);

// The order of an object's members does not count.
bool is_same(const Json& left, const Json& right);

// `lower` with all that `upper` says, at any depth.
Json overlaid(Json lower, const Json& upper);

enum class Depth : uint8_t { top_level, any };

// With the changes that each has made to `base`. Where both have changed a member, `preferred` wins, unless
// it has removed that member.
Json merged(const Json& base, const Json& preferred, const Json& other, Depth depth);

// Replaces each name or string that is a key of `values`. If the value is empty, it is left out instead, and
// so is what that leaves empty.
Json filled_in(Json pattern, const std::map<std::string, std::string>& values);

struct LoginParts {
    Json shared = Json::object();
    Json rest = Json::object();
};

// `shape` is an object with globs for names. Each member is `true` for any plain value, a list of the strings
// that may be shared, or a shape. A plain value is a number, a boolean, or text that is made like a token:
// agents take text that starts with ! or $ for a command or a variable.
LoginParts split_login(const Json& document, const Json& shape);

}  // namespace cordon::agents
