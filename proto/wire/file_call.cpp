#include "proto/wire/file_call.hpp"

#include <charconv>

namespace cordon::file_call {
namespace {

Json size_json(uint64_t number) {
    return Json::integer(static_cast<int64_t>(number));
}

// A file can be older than 1970.
int64_t read_file_time(const Field& field) {
    int64_t number = 0;
    const std::string text = field.is(Json::Kind::number) ? field.value()->text : "";
    const char* end = text.data() + text.size();
    const std::from_chars_result read = std::from_chars(text.data(), end, number);
    if (read.ec != std::errc() || read.ptr != end) field.reject("must be a whole number");
    return number;
}

Entry read_file_entry(const Field& field) {
    return {field["name"].text(), field.required("type").choice(type_names),
            field["size"].integer(0, INT64_MAX), static_cast<uint32_t>(field["mode"].integer(0, 07777)),
            read_file_time(field.required("modifiedMs"))};
}

bool is_page_after(std::string_view last, std::span<const Entry> entries) {
    constexpr size_t longest_name = 1024;
    for (const Entry& entry : entries) {
        const std::string& name = entry.name;
        if (name <= last || name.size() > longest_name || contains(name, '/') || name == "." || name == "..")
            return false;
        last = name;
    }
    return entries.size() <= most_entries;
}

}  // namespace

Json to_json(const Entry& entry) {
    return Json::object()
        .set("type", Json::bytes(name_of(type_names, entry.type)))
        .set("size", size_json(entry.size))
        .set("mode", Json::integer(entry.mode))
        .set("modifiedMs", Json::integer(entry.modified_ms));
}

std::string encode(const Request& request) {
    Json all = Json::object();
    all.set("verb", Json::bytes(name_of(verb_names, request.verb)))
        .set("path", Json::bytes(request.path))
        .set("offset", size_json(request.offset))
        .set("append", Json::boolean(request.appends))
        .set("parents", Json::boolean(request.makes_parents))
        .set("after", Json::bytes(request.after))
        .set("follow", Json::boolean(request.follows))
        .set("recursive", Json::boolean(request.is_recursive));
    if (request.length) all.set("length", size_json(*request.length));
    if (request.mode) all.set("mode", Json::integer(*request.mode));
    return to_text(all);
}

Result<Request> decode_request(std::string_view text) {
    Document document(TRY(parse_json(text, "request", JsonDialect::strict)), "request");
    const Field all = document.root();
    Request request{.verb = all.required("verb").choice(verb_names),
                    .path = all.required("path").text(),
                    .offset = all["offset"].integer(0, INT64_MAX),
                    .appends = all["append"].boolean(),
                    .makes_parents = all["parents"].boolean(),
                    .after = all["after"].text(),
                    .follows = all["follow"].boolean(),
                    .is_recursive = all["recursive"].boolean()};
    if (const Field length = all["length"])
        request.length = length.integer(0, request.changes() ? most_written_bytes : most_read_bytes);
    if (const Field mode = all["mode"]) request.mode = static_cast<uint32_t>(mode.integer(0, 0777));
    TRY(document.status());
    return request;
}

std::string encode(const Answer& answer) {
    Json entries = Json::array();
    for (const Entry& entry : answer.entries)
        entries.add(to_json(entry).set("name", Json::bytes(entry.name)));
    return to_text(Json::object()
                       .set("error", Json::integer(answer.error))
                       .set("place", Json::bytes(answer.place))
                       .set("file", to_json(answer.file))
                       .set("target", Json::bytes(answer.target))
                       .set("entries", std::move(entries))
                       .set("more", Json::boolean(answer.has_more))
                       .set("bytes", size_json(answer.data.size()))) +
           "\n";
}

Result<Answer> decode_answer(std::string_view output, const Request& request) {
    const size_t end = output.find('\n');
    if (end == std::string_view::npos) return error("there is no answer");
    Document document(TRY(parse_json(output.substr(0, end), "answer", JsonDialect::strict)), "answer");
    const Field all = document.root();
    Answer answer{.error = static_cast<int>(all.required("error").integer(0, 4095)),
                  .place = all["place"].text(),
                  .file = read_file_entry(all.required("file")),
                  .target = all["target"].text(),
                  .has_more = all["more"].boolean(),
                  .data = std::string(output.substr(end + 1))};
    for (const Field& entry : all["entries"].elements()) answer.entries.push_back(read_file_entry(entry));
    const uint64_t most_bytes = request.verb == Verb::read ? request.length.value_or(most_read_bytes) : 0;
    const uint64_t bytes = all["bytes"].integer(0, most_bytes);
    TRY(document.status());
    // Or a caller that asks for the rest would never be done.
    const bool is_full =
        request.verb == Verb::read ? request.length == bytes : answer.entries.size() == most_entries;
    if (answer.data.size() != bytes || (answer.has_more && !is_full) || answer.place.size() > longest_path ||
        answer.target.size() > longest_path || !is_page_after(request.after, answer.entries)) {
        return error("the answer does not fit the request");
    }
    return answer;
}

}  // namespace cordon::file_call
