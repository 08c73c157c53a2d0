#include "native-helper/broker/held/sieve.hpp"

#include "native-helper/clock.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

// Which rules its content has been under.
enum class Source : uint8_t {
    judged,      // all, so only the folder's new name can make a difference
    dependency,  // git's
    copy,        // none
};

class Sieve {
public:
    Sieve(const Context& context, Source source) : context_(&context), source_(source) {}

    Status sift(const std::string& from, const std::string& to) {
        const Result<std::vector<FolderEntry>> entries = list_folder(from);
        if (!entries || milliseconds_now() > deadline_) return by_copying();
        for (const FolderEntry& entry : *entries)
            TRY(sift(entry, join_path(from, entry.name), join_path(to, entry.name)));
        return {};
    }

    std::vector<HeldName> found;

private:
    // The brokers of this tree wait meanwhile.
    static constexpr int64_t longest_search_ms = 2000;

    static Error by_copying() { return {{}, EXDEV}; }

    Status sift(const FolderEntry& entry, const std::string& from, const std::string& to) {
        const Guard& guard = context_->guard;
        const FileFacts& facts = *context_->created;
        const Operation arrival = entry.is_link ? Operation::put_link : Operation::put_file;
        Ruling ruling = guard.judge_by_names(arrival, to, facts);
        if (source_ == Source::judged && (ruling.kind == Kind::allowed ||
                                          guard.judge_by_names(arrival, from, facts).kind != Kind::allowed)) {
            return {};
        }
        if (source_ != Source::copy && context_->holding.entry_at(from) != nullptr)
            return context_->holding.is_only_inside(from) ? Status() : by_copying();
        if (ruling.kind != Kind::allowed) {
            if (ruling.held.path != to || context_->holding.has_entry_beneath(from)) return by_copying();
            found.push_back(std::move(ruling.held));
            return {};
        }
        // Whether these make a repository depends on what else arrives.
        const bool may_be_gits =
            contains(std::array{".git", "objects", "commondir"}, ascii_lower(entry.name));
        if (source_ == Source::copy && (may_be_gits || guard.judge(arrival, to, facts).kind != Kind::allowed))
            return by_copying();
        const bool is_exempt = source_ != Source::copy && !guard.dependency_folder_of(to).empty();
        return entry.is_folder && !is_exempt ? sift(from, to) : Status();
    }

    const Context* context_;
    Source source_;
    int64_t deadline_ = milliseconds_now() + longest_search_ms;
};

}  // namespace

Result<std::vector<HeldName>> kept_back_from(const Context& context, const Change& arrival,
                                             bool leaves_a_copy) {
    const Guard& guard = context.guard;
    const std::string& from = arrival.source->path;
    const std::string& to = arrival.place->path;
    const Source source = leaves_a_copy                              ? Source::copy
                          : guard.dependency_folder_of(from).empty() ? Source::judged
                                                                     : Source::dependency;
    const bool gains_protection = guard.dependency_folder_of(to).empty() &&
                                  (source == Source::dependency || guard.starts_two_part_name(to));
    if ((!leaves_a_copy && !gains_protection) || !context.policy->rules.decide(to).write)
        return std::vector<HeldName>();
    // What the host has beneath a mount, or has had set aside, cannot be seen from here.
    const bool is_blind = std::ranges::any_of(context.holding.entries(), [&](const holding::Entry& each) {
        return each.has_original && is_beneath(each.name.path, from) &&
               (source == Source::dependency || each.name.tool == "git");
    });
    if (is_blind) return Error{{}, EXDEV};
    Sieve sieve(context, source);
    TRY(sieve.sift(from, to));
    return std::move(sieve.found);
}

}  // namespace cordon::helper::broker
