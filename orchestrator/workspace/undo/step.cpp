#include "orchestrator/workspace/undo/step.hpp"

#include <fcntl.h>

#include <cstdio>

#include "proto/json/field.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

constexpr size_t chunk = size_t{256} << 10U;
constexpr size_t longest_record = size_t{64} << 20U;

// Numbers are unsigned LEB128, and a text is its length and its bytes.
class Writer {
public:
    explicit Writer(std::string& bytes) : bytes_(&bytes) {}

    template <typename Number>
    void field(Number given) {
        auto number = static_cast<uint64_t>(given);
        for (; number >= 0x80; number >>= 7U) bytes_->push_back(static_cast<char>(number | 0x80U));
        bytes_->push_back(static_cast<char>(number));
    }
    void field(const std::string& text) {
        field(text.size());
        bytes_->append(text);
    }

private:
    std::string* bytes_;
};

class Reader {
public:
    explicit Reader(std::string_view bytes) : rest(bytes) {}

    template <typename Number>
    void field(Number& value) {
        uint64_t number = 0;
        for (unsigned shift = 0;; shift += 7) {
            is_cut_short = is_cut_short || rest.empty() || shift >= 64;
            if (is_cut_short) return;
            const auto byte = static_cast<uint8_t>(rest.front());
            rest.remove_prefix(1);
            number |= uint64_t{byte & 0x7fU} << shift;
            if (byte < 0x80) break;
        }
        value = static_cast<Number>(number);
    }
    void field(std::string& text) {
        size_t length = 0;
        field(length);
        is_cut_short = is_cut_short || length > rest.size();
        if (is_cut_short) return;
        text = rest.substr(0, length);
        rest.remove_prefix(length);
    }

    std::string_view rest;
    bool is_cut_short = false;
};

void each_field(auto& coder, auto&... fields) {
    (coder.field(fields), ...);
}

void code_entry(auto& coder, auto& entry) {
    each_field(coder, entry.path, entry.undone_in, entry.is_in_place, entry.is_settled, entry.is_held,
               entry.work);
    for (auto* state : {&entry.before, &entry.after}) {
        each_field(coder, state->mode, state->slot, state->is_lost);
        if (!state->exists()) continue;
        each_field(coder, state->user, state->group, state->names, state->size, state->room, state->modified,
                   state->changed, state->id.inode, state->id.birth, state->staged, state->is_commands,
                   state->has_attributes, state->attributes);
    }
}

void each_number(auto& summary, auto visit) {
    visit("id", summary.id);
    visit("time", summary.time);
    visit("lifetime", summary.lifetime);
    visit("expires", summary.expires);
    visit("nextSlot", summary.next_slot);
    visit("bytes", summary.bytes);
    visit("added", summary.counts.added);
    visit("modified", summary.counts.modified);
    visit("removed", summary.counts.removed);
    visit("destroyed", summary.counts.destroyed);
    visit("unsaved", summary.counts.unsaved);
    visit("standing", summary.standing);
    visit("held", summary.held);
    visit("lastUndo", summary.last_undo);
}

Result<Summary> decode_summary(std::string_view line, const std::string& name) {
    Document document(TRY(parse_json(line, name, JsonDialect::strict)), name);
    const Field root = document.root();
    if (root.required("version").integer(1, INT32_MAX) > format_version)
        return error(name, " is from a newer cordon");
    Summary summary{.command = root["command"].texts(),
                    .author = root["author"].text(),
                    .workspace = root.required("workspace").text(),
                    .trees = root.required("trees").texts(),
                    .lock = root["lock"].text(),
                    .is_incomplete = root["incomplete"].boolean()};
    each_number(summary, [&](std::string_view key, auto& number) {
        number =
            static_cast<std::remove_reference_t<decltype(number)>>(root.required(key).integer(0, INT64_MAX));
    });
    for (const Field& range : root["lockRanges"].elements())
        summary.lock_ranges.push_back(
            {range["start"].integer(0, INT64_MAX), range["length"].integer(0, INT64_MAX)});
    TRY(document.status());
    return summary;
}

// False at the end.
Result<bool> read_more(int file, std::string& bytes, size_t most) {
    const size_t start = bytes.size();
    if (start > longest_record) return error("it is damaged");
    bytes.resize(start + most);
    const ssize_t count = ::read(file, bytes.data() + start, most);
    if (count < 0) return os_error("it cannot be read");
    bytes.resize(start + static_cast<size_t>(count));
    return count > 0;
}

void follow_workspace(std::string& path, const std::string& was, const std::string& is) {
    if (was != is && is_within(path, was)) path = normal_path(join_path(is, relative_to(path, was)));
}

bool is_sound(const Entry& entry, const Summary& summary) {
    return entry.work <= Entry::Work::rewrite && entry.path.starts_with('/') && !contains(entry.path, '\0') &&
           normal_path(entry.path) == entry.path &&
           std::ranges::any_of(summary.trees,
                               [&](const std::string& tree) { return is_within(entry.path, tree); });
}

Status read_entries(int file, std::string bytes, const std::string& workspace, Step& step) {
    for (bool has_more = true; has_more;) {
        has_more = TRY(read_more(file, bytes, chunk));
        std::string_view rest = bytes;
        for (;;) {
            Reader reader(rest);
            Entry entry;
            code_entry(reader, entry);
            // A crash of the machine can leave zeroes at the end.
            if (reader.is_cut_short || entry.path.empty()) break;
            if (!is_sound(entry, step.summary)) return error("it is damaged");
            follow_workspace(entry.path, step.summary.workspace, workspace);
            step.summary.next_slot =
                std::max({step.summary.next_slot, entry.before.slot + 1, entry.after.slot + 1});
            step.entries.push_back(std::move(entry));
            rest = reader.rest;
        }
        bytes.erase(0, bytes.size() - rest.size());
    }
    return {};
}

}  // namespace

void Step::take_stock() {
    if (!std::ranges::is_sorted(entries, TreeOrder(), &Entry::path)) {
        // Entries are large, and so are moved only once.
        std::vector<Entry*> order;
        order.reserve(entries.size());
        for (Entry& entry : entries) order.push_back(&entry);
        std::ranges::sort(order, TreeOrder(), &Entry::path);
        std::deque<Entry> sorted;
        for (Entry* entry : order) sorted.push_back(std::move(*entry));
        entries = std::move(sorted);
    }
    summary.counts = {};
    summary.standing = summary.held = summary.last_undo = 0;
    const std::vector<const Entry*> moved = moves(Side::before);
    for (size_t i = 0; i < entries.size(); ++i) {
        const Entry& entry = entries[i];
        if (entry.undone_in == 0 && !entry.is_incidental()) ++summary.standing;
        if (entry.undone_in == 0 && entry.is_held) ++summary.held;
        summary.last_undo = std::max(summary.last_undo, entry.undone_in);
        if (entry.before.is_lost) ++summary.counts.unsaved;
        if (entry.before.is_file() && !entry.is_one_file() && moved[entry.before.slot] == nullptr)
            ++summary.counts.destroyed;
        if (!is_listed(i)) continue;
        if (!entry.before.exists()) ++summary.counts.added;
        if (!entry.after.exists()) ++summary.counts.removed;
        if (entry.before.exists() && entry.after.exists()) ++summary.counts.modified;
    }
}

const Entry* Step::find(std::string_view path) const {
    const auto found = std::ranges::lower_bound(entries, path, TreeOrder(), &Entry::path);
    return found != entries.end() && found->path == path ? &*found : nullptr;
}

Entry* Step::find(std::string_view path) {
    return const_cast<Entry*>(std::as_const(*this).find(path));
}

bool Step::is_listed(size_t index) const {
    const Entry& entry = entries[index];
    if (entry.is_incidental()) return false;
    const bool comes_or_goes = entry.before.exists() != entry.after.exists();
    return !comes_or_goes || index + 1 == entries.size() || !is_beneath(entries[index + 1].path, entry.path);
}

std::vector<const Entry*> Step::moves(Side side) const {
    std::vector<const Entry*> here(summary.next_slot);
    std::vector<const Entry*> found(summary.next_slot);
    for (const Entry& entry : entries) {
        if (entry.side(side).is_file()) here.at(entry.side(side).slot) = &entry;
    }
    for (const Entry& entry : entries) {
        const State& other = entry.side(opposite(side));
        if (other.is_file() && here.at(other.slot) != &entry) found.at(other.slot) = here.at(other.slot);
    }
    return found;
}

std::string_view change_of(const Entry& entry) {
    if (!entry.after.exists()) return "removed";
    return entry.before.exists() ? "modified" : "added";
}

std::string encode(const Summary& summary) {
    Json json = Json::object().set("version", Json::integer(format_version));
    each_number(summary, [&](std::string_view key, auto number) {
        json.set(key, Json::integer(static_cast<int64_t>(number)));
    });
    Json ranges = Json::array();
    for (const LockRange& range : summary.lock_ranges) {
        ranges.add(Json::object()
                       .set("start", Json::integer(static_cast<int64_t>(range.start)))
                       .set("length", Json::integer(static_cast<int64_t>(range.length))));
    }
    json.set("incomplete", Json::boolean(summary.is_incomplete))
        .set("command", Json::list(summary.command))
        .set("author", Json::bytes(summary.author))
        .set("workspace", Json::bytes(summary.workspace))
        .set("trees", Json::list(summary.trees))
        .set("lock", Json::bytes(summary.lock))
        .set("lockRanges", std::move(ranges));
    return to_text(json) + "\n";
}

void append(std::string& bytes, const Entry& entry) {
    Writer writer(bytes);
    code_entry(writer, entry);
}

Result<Step> read_step(int file, const std::string& name, const std::string& workspace, Depth depth) {
    constexpr size_t usual_line = 4096;
    const auto named = [&](const Error& cause) { return error(name, ": ", cause.message); };
    std::string bytes;
    size_t end = 0;
    while ((end = bytes.find('\n')) == std::string::npos) {
        const Result<bool> has_more = read_more(file, bytes, usual_line + bytes.size());
        if (!has_more) return named(has_more.failure());
        if (!*has_more) return Error{concat(name, " is cut short"), ENODATA};
    }
    Step step{TRY(decode_summary(std::string_view(bytes).substr(0, end), name))};
    if (depth == Depth::entries) {
        if (const Status read = read_entries(file, bytes.substr(end + 1), workspace, step); !read)
            return named(read.failure());
    }
    for (std::string& tree : step.summary.trees) follow_workspace(tree, step.summary.workspace, workspace);
    step.summary.workspace = workspace;
    return step;
}

Result<uint64_t> write_step(int folder, const std::string& name, const Step& step) {
    const std::string draft = name + ".draft";
    const Fd file(
        ::openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!file) return os_error("cannot write to the undo store");
    std::string bytes = encode(step.summary);
    uint64_t length = 0;
    Status done;
    const auto flush = [&] {
        length += bytes.size();
        if (done) done = write_all(file.get(), bytes);
        bytes.clear();
    };
    for (const Entry& entry : step.entries) {
        append(bytes, entry);
        if (bytes.size() >= chunk) flush();
    }
    flush();
    if (done && ::renameat(folder, draft.c_str(), folder, name.c_str()) == 0) return length;
    if (!done) errno = done.failure().number;
    const Error cause = os_error("cannot write to the undo store");
    ::unlinkat(folder, draft.c_str(), 0);
    return cause;
}

}  // namespace cordon::undo
