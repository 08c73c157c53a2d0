// The syntaxes of tools' settings files, each read into a Json tree and written from one. Pure.
#pragma once

#include "proto/json/field.hpp"

namespace cordon::tool_settings {

enum class Syntax : uint8_t { npmrc, yarnrc, ini, assignments, words, netrc, toml, yaml, xml };
inline constexpr std::array<Named<Syntax>, 9> syntax_names{{
    {"npmrc", Syntax::npmrc},
    {"yarnrc", Syntax::yarnrc},
    {"ini", Syntax::ini},
    {"assignments", Syntax::assignments},
    {"words", Syntax::words},
    {"netrc", Syntax::netrc},
    {"toml", Syntax::toml},
    {"yaml", Syntax::yaml},
    {"xml", Syntax::xml},
}};

// An object, in which a key may occur twice. Comments are lost. A message never quotes the text, which may be
// secret.
Result<Json> parse(Syntax syntax, std::string_view text);
// Takes what `parse` gave, or a part of it. A netrc is never written.
std::string format(Syntax syntax, const Json& settings);

inline Json text_value(std::string_view text) {
    return Json::leaf(Json::Kind::string, text);
}

}  // namespace cordon::tool_settings
