#include "proto/wire/holding.hpp"

namespace cordon::holding {
namespace {

constexpr std::array<Named<std::string Order::*>, 5> texts{{{"path", &Order::path},
                                                            {"target", &Order::target},
                                                            {"text", &Order::text},
                                                            {"before", &Order::before},
                                                            {"copy", &Order::copy}}};
constexpr std::array<Named<std::vector<HeldName> Order::*>, 2> held_name_lists{
    {{"names", &Order::names}, {"keptBack", &Order::kept_back}}};
constexpr std::array<Named<std::vector<std::string> GitTargets::*>, 3> target_lists{
    {{"obeyed", &GitTargets::obeyed},
     {"localRemotes", &GitTargets::local_remotes},
     {"usersAddresses", &GitTargets::users_addresses}}};

Json number(auto value) {
    return Json::integer(static_cast<int64_t>(value));
}

template <typename Value>
Value at_most(Value last, const Field& field) {
    return static_cast<Value>(field.integer(0, static_cast<uint64_t>(last)));
}

}  // namespace

Json to_json(const HeldName& name) {
    return Json::object()
        .set("path", Json::bytes(name.path))
        .set("tool", Json::bytes(name.tool))
        .set("isSettings", Json::boolean(name.is_settings))
        .set("hasTwoParts", Json::boolean(name.has_two_parts));
}

HeldName read_held_name(const Field& field) {
    return {field.required("path").text(), field["tool"].text(), at_most(Removal::stays, field["removal"]),
            field["isSettings"].boolean(), field["hasTwoParts"].boolean()};
}

std::string encode(const Order& order) {
    Json json = Json::object().set("kind", number(order.kind)).set("mode", number(order.mode));
    for (const auto& [key, member] : texts) json.set(key, Json::bytes(order.*member));
    for (const auto& [key, member] : held_name_lists) {
        Json list = Json::array();
        for (const HeldName& name : order.*member)
            list.add(to_json(name).set("removal", number(name.removal)));
        json.set(key, std::move(list));
    }
    return to_text(json);
}

Result<Order> decode_order(std::string_view text) {
    constexpr std::string_view label = "the broker's order";
    Document document(TRY(parse_json(text, label, JsonDialect::strict)), label);
    const Field root = document.root();
    Order order{.kind = at_most(Order::Kind::merge, root["kind"]), .mode = at_most(0177777U, root["mode"])};
    for (const auto& [key, member] : texts) order.*member = root[key].bytes();
    for (const auto& [key, member] : held_name_lists) {
        for (const Field& name : root[key].elements()) (order.*member).push_back(read_held_name(name));
    }
    TRY(document.status());
    return order;
}

std::string encode(const Answer& answer) {
    Json json =
        Json::object().set("number", number(answer.number)).set("refusal", Json::bytes(answer.refusal));
    json.set("isStale", Json::boolean(answer.is_stale));
    if (answer.text) json.set("text", Json::bytes(*answer.text));
    Json entries = Json::array();
    for (const Entry& entry : answer.table.entries) {
        entries.add(to_json(entry.name)
                        .set("state", number(entry.state))
                        .set("mount", number(entry.mount))
                        .set("hasOriginal", Json::boolean(entry.has_original)));
    }
    Json hooks = Json::array();
    for (const RelativeHooks& each : answer.table.hosts_targets.relative_hooks)
        hooks.add(Json::object().set("tree", Json::bytes(each.tree)).set("path", Json::bytes(each.path)));
    for (const auto& [key, member] : target_lists)
        json.set(key, Json::list(answer.table.hosts_targets.*member));
    json.set("entries", std::move(entries)).set("relativeHooks", std::move(hooks));
    return to_text(json.set("hasMounted", Json::boolean(answer.table.has_mounted)));
}

Result<Answer> decode_answer(std::string_view text) {
    constexpr std::string_view label = "the engine's answer";
    Document document(TRY(parse_json(text, label, JsonDialect::strict)), label);
    const Field root = document.root();
    Answer answer{at_most(INT16_MAX, root["number"]), root["refusal"].bytes()};
    if (root["text"]) answer.text = root["text"].bytes();
    answer.is_stale = root["isStale"].boolean();
    Table& table = answer.table;
    for (const Field& entry : root["entries"].elements()) {
        table.entries.push_back({read_held_name(entry), at_most(Entry::State::removed_inside, entry["state"]),
                                 entry["mount"].integer(0, INT64_MAX), entry["hasOriginal"].boolean()});
    }
    for (const Field& each : root["relativeHooks"].elements())
        table.hosts_targets.relative_hooks.push_back({each["tree"].text(), each["path"].text()});
    for (const auto& [key, member] : target_lists) {
        for (const Field& each : root[key].elements()) (table.hosts_targets.*member).push_back(each.bytes());
    }
    table.has_mounted = root["hasMounted"].boolean();
    TRY(document.status());
    return answer;
}

}  // namespace cordon::holding
