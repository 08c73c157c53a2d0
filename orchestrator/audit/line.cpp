#include "orchestrator/audit/line.hpp"

#include "orchestrator/audit/redact.hpp"
#include "orchestrator/support/shell_word.hpp"

namespace cordon {
namespace {

// In bytes as written. Together they stay under longest_audit_line.
constexpr size_t room_for_list = size_t{16} * 1024;
constexpr size_t room_for_text = size_t{4} * 1024;
constexpr size_t room_for_name = 512;

// The inverse of Json::bytes.
std::optional<std::string> bytes_of(const Json& value) {
    if (value.kind == Json::Kind::string) return value.text;
    const Json* encoded = value.find("base64");
    return encoded != nullptr ? from_base64(encoded->text) : std::nullopt;
}

const Json& member(const Json& object, std::string_view name) {
    static const Json absent;
    const Json* found = object.find(name);
    return found != nullptr ? *found : absent;
}

Json only(const Json& object, std::initializer_list<std::string_view> names) {
    Json some = Json::object();
    for (const std::string_view name : names) some.set(name, member(object, name));
    return some;
}

// Redacts before it cuts, since half a secret would no longer be recognised.
class Cleaner {
public:
    explicit Cleaner(const Environment& known) : redactor_(known) {}

    Json value(const Json& given, size_t room) {
        room_ = room;
        return clean(given);
    }

    Json text(std::string_view given, size_t room) {
        room_ = room;
        return given.empty() ? Json() : fit(redactor_.text(given));
    }

    Json command(const std::vector<std::string>& argv) {
        room_ = room_for_list;
        Json words = Json::array();
        for (size_t i = 0; i < argv.size() && has_room(); ++i) words.add(fit(redactor_.argument(argv, i)));
        return words;
    }

    bool has_cut() const { return has_cut_; }

private:
    void spend(size_t bytes) { room_ -= std::min(room_, bytes); }

    bool has_room() {
        has_cut_ |= room_ == 0;
        return room_ > 0;
    }

    Json fit(std::string_view whole) {
        const bool is_text = is_utf8(whole);
        spend(is_text ? 3 : 20);
        size_t length = 0;
        for (; length < whole.size() && has_room(); ++length) {
            const auto byte = static_cast<uint8_t>(whole[length]);
            spend(byte < 0x20 || byte == 0x7f ? 6 : !is_text || byte == '"' || byte == '\\' ? 2 : 1);
        }
        if (length == whole.size()) return Json::bytes(whole);
        return Json::bytes(concat(whole_characters(whole.substr(0, length)), "[cut]"));
    }

    Json clean(const Json& given) {
        if (const auto bytes = bytes_of(given)) return fit(redactor_.text(*bytes));
        Json copy = Json::leaf(given.kind, given.text);
        spend(given.text.size() + 5);
        for (const Json& item : given.items) {
            if (given.kind == Json::Kind::array && !has_room()) break;
            spend(item.key.size() + 3);
            copy.set(item.key, clean(item));
        }
        return copy;
    }

    Redactor redactor_;
    size_t room_ = 0;
    bool has_cut_ = false;
};

std::string text_of(const Json& value) {
    return bytes_of(value).value_or(value.text);
}

std::string outcome(const Json& record) {
    const Json& result = member(record, "result");
    if (result.kind != Json::Kind::object) return text_of(member(record, "event"));
    std::string text = concat("exit ", text_of(member(result, "exitCode")));
    const std::string reason = text_of(member(result, "killReason"));
    const std::string cause = reason.empty() ? text_of(member(result, "signal")) : reason;
    if (!cause.empty()) text += concat(" (", cause, ")");
    text += concat(", ", text_of(member(record, "durationMs")), " ms");
    const size_t denied = member(record, "violations").items.size();
    if (denied > 0) text += concat(", ", denied, " denied");
    const size_t held = member(record, "held").items.size();
    return held > 0 ? concat(text, ", ", held, " held") : text;
}

}  // namespace

std::string utc_text(std::chrono::system_clock::time_point time) {
    // gmtime would load the time zone.
    using namespace std::chrono;
    const auto day = floor<days>(time);
    const year_month_day date(day);
    const hh_mm_ss clock(floor<milliseconds>(time - day));
    const auto two = [](int64_t number) { return std::to_string(100 + number).substr(1); };
    return concat(static_cast<int>(date.year()), "-", two(static_cast<unsigned>(date.month())), "-",
                  two(static_cast<unsigned>(date.day())), "T", two(clock.hours().count()), ":",
                  two(clock.minutes().count()), ":", two(clock.seconds().count()), ".",
                  std::to_string(1000 + clock.subseconds().count()).substr(1), "Z");
}

std::string audit_line(const AuditRecord& record, const Environment& known,
                       std::chrono::system_clock::time_point time) {
    Cleaner cleaner(known);
    Json line = Json::object();
    line.set("version", Json::integer(audit_version))
        .set("time", Json::bytes(utc_text(time)))
        .set("event", Json::bytes(record.event))
        .set("caller", cleaner.value(record.caller, room_for_name))
        .set("command", cleaner.command(record.argv))
        .set("cwd", cleaner.text(record.folder, room_for_text))
        .set("sandbox", cleaner.text(record.sandbox, room_for_name))
        .set("policyDigest", cleaner.text(record.policy_digest, room_for_name));
    // Members are picked by name, so that output can never get in.
    if (const Json& result = record.result; result.kind == Json::Kind::object) {
        line.set("enforcement", cleaner.value(member(result, "enforcement"), room_for_text))
            .set("result", only(result, {"exitCode", "signal", "killReason"}))
            .set("durationMs", member(result, "durationMs"))
            .set("usage", only(result, {"cpuMs", "peakMemoryBytes"}))
            .set("violations", cleaner.value(member(result, "violations"), room_for_list));
        if (!member(result, "held").items.empty())
            line.set("held", cleaner.value(member(result, "held"), room_for_text));
        if (const Json& changes = member(result, "changes");
            member(changes, "step").kind == Json::Kind::number)
            line.set("changes",
                     only(changes, {"step", "firstStep", "added", "modified", "removed", "unsavedCount"}));
    }
    if (!record.error.empty()) line.set("error", cleaner.text(record.error, room_for_text));
    if (cleaner.has_cut()) line.set("cut", Json::boolean(true));
    return to_text(line) + "\n";
}

Result<Json> parse_audit_line(std::string_view line) {
    Result<Json> record = parse_json(line, "");
    const Json& version = member(record.or_empty(), "version");
    if (version.kind != Json::Kind::number) return error("is damaged");
    if (version.text != concat(audit_version)) {
        return error("has format version ", quote(version.text), ", which needs a newer cordon");
    }
    if (member(*record, "command").kind != Json::Kind::array) return error("is damaged");
    return record;
}

std::string readable_record(const Json& record) {
    std::string line = concat(text_of(member(record, "time")), "  ",
                              text_of(member(member(record, "caller"), "via")), "  ", outcome(record), "  ");
    const std::string sandbox = text_of(member(record, "sandbox"));
    if (!sandbox.empty()) line += concat(shell_word(sandbox), ":");
    line += concat(shell_word(text_of(member(record, "cwd"))), " $");
    for (const Json& word : member(record, "command").items) line += concat(" ", shell_word(text_of(word)));
    if (const Json* refusal = record.find("error")) line += concat("  # ", text_of(*refusal));
    if (record.find("cut") != nullptr) line += "  # cut short";
    return printable(line);
}

std::string escaped_json(const Json& record) {
    const std::string text = to_text(record);
    std::string safe;
    for (size_t at = 0; at < text.size();) {
        const auto lead = static_cast<uint8_t>(text[at]);
        const size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        const std::string_view character = std::string_view(text).substr(at, length);
        at += length;
        if (length == 1 || length == 4 || printable(character) == character) {
            safe += character;
            continue;
        }
        unsigned code = lead & (0x7fU >> length);
        for (const char byte : character.substr(1)) code = code << 6U | (static_cast<uint8_t>(byte) & 0x3fU);
        safe += concat("\\u", to_hex(std::string{static_cast<char>(code >> 8U), static_cast<char>(code)}));
    }
    return safe;
}

}  // namespace cordon
