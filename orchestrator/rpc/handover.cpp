#include "orchestrator/rpc/handover.hpp"

#include "orchestrator/policy/resolve/special_paths.hpp"
#include "orchestrator/tools/build_spec.hpp"
#include "proto/rules/links.hpp"

namespace cordon::rpc {
namespace {

template <typename AnyHandover, typename Visit>
void each_field(AnyHandover& handover, Visit visit) {
    auto& policy = handover.policy;
    visit("source", policy.source);
    visit("allowRead", policy.allow_read);
    visit("allowWrite", policy.allow_write);
    visit("denyRead", policy.deny_read);
    visit("denyWrite", policy.deny_write);
    visit("variables", policy.variables);
    visit("hosts", policy.hosts);
    visit("logins", policy.logins);
    visit("published", policy.published);
    visit("timeout", policy.timeout);
    visit("backend", policy.backend);
    visit("landlockAbi", policy.landlock_abi);
    visit("sockets", policy.sockets);
    visit("trace", policy.trace);
    visit("image", policy.image);
    visit("protected", policy.on_protected);
    visit("wasm", policy.wasm);
    visit("isNamed", policy.is_named);
    visit("allowsSigning", policy.allows_signing);
    visit("tool", policy.tool);
    visit("format", policy.format);
    visit("files", handover.files);
    visit("protectedFiles", handover.protected_files);
    visit("secretFiles", handover.secret_files);
    visit("secrets", handover.secrets);
    visit("workspace", handover.caller.workspace);
    visit("home", handover.caller.home);
    visit("programFolder", handover.caller.program_folder);
    visit("environment", handover.caller.environment);
    visit("offered", handover.caller.offered);
    visit("request", handover.request);
    visit("debug", handover.debug);
    visit("quiet", handover.quiet);
    visit("namesWithheld", handover.names_withheld);
    visit("onlyStep", handover.only_step);
}

template <typename Value>
concept Map = requires { typename Value::mapped_type; };
template <typename Value>
concept Optional = requires(Value value) { value.has_value(); };

template <typename Value>
Json as_json(const Value& value) {
    if constexpr (std::same_as<Value, std::string>) {
        return Json::bytes(value);
    } else if constexpr (std::is_scalar_v<Value>) {
        return Json::integer(static_cast<int64_t>(value));
    } else if constexpr (std::same_as<Value, control::Request>) {
        return Json::bytes(control::encode(value));
    } else if constexpr (Optional<Value>) {
        return value ? as_json(*value) : Json();
    } else if constexpr (Map<Value>) {
        // Not an object, since keys need not be UTF-8.
        Json flat = Json::array();
        for (const auto& [key, content] : value) flat.add(Json::bytes(key)).add(Json::bytes(content));
        return flat;
    } else {
        return Json::list(value);
    }
}

template <typename Value>
void decode(const Field& field, Value& value) {
    if constexpr (std::same_as<Value, std::string>) {
        value = field.text();
    } else if constexpr (std::is_scalar_v<Value>) {
        value = static_cast<Value>(field.integer(0, UINT8_MAX));
    } else if constexpr (std::same_as<Value, control::Request>) {
        const Result<control::Request> request = control::decode_request(field.bytes());
        if (!request) field.reject("is malformed");
        value = request.or_empty();
    } else if constexpr (Optional<Value>) {
        if (!field.is(Json::Kind::null)) decode(field, value.emplace());
    } else if constexpr (Map<Value>) {
        const std::vector<Field> flat = field.elements();
        for (size_t i = 0; i + 1 < flat.size(); i += 2) value[flat[i].text()] = flat[i + 1].bytes();
    } else {
        const std::vector<std::string> texts = field.texts();
        value = Value(texts.begin(), texts.end());
    }
}

std::vector<std::string> meaning_the_same_anywhere(std::vector<std::string> paths) {
    for (std::string& path : paths) {
        if (is_kernel_path(path)) path = locate(path).path;
    }
    std::erase_if(paths, is_kernel_path);
    return paths;
}

}  // namespace

PolicySpec Handover::record_policy() {
    PolicySpec spec = build_spec(policy, caller, files);
    note_files_of(spec);
    return spec;
}

void Handover::note_files_of(const PolicySpec& spec) {
    protected_files = meaning_the_same_anywhere(spec.files);
    secret_files = meaning_the_same_anywhere(spec.secret_files);
}

PolicySpec Handover::replay_policy(const UserContext& as) const {
    PolicyFiles seen = files;
    PolicySpec spec = build_spec(policy, as, seen);
    spec.files = protected_files;
    spec.secret_files = secret_files;
    return spec;
}

Json to_json(const Handover& handover) {
    Json json = Json::object();
    each_field(handover, [&](std::string_view key, const auto& value) { json.set(key, as_json(value)); });
    return json;
}

Handover read_handover(const Field& field) {
    Handover handover;
    size_t known = 0;
    each_field(handover, [&](std::string_view key, auto& value) {
        decode(field.required(key), value);
        ++known;
    });
    if (field.members().size() != known) field.reject("is from another release of cordon");
    return handover;
}

}  // namespace cordon::rpc
