#include "native-helper/broker/held/sieve.hpp"

#include "native-helper/broker/files/moved_folders.hpp"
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
    using Sifted = Result<std::monostate, Reply>;

    Sieve(const Request& request, Source source, std::string arrival)
        : request_(&request), context_(request.context), source_(source), arrival_(std::move(arrival)) {}

    Sifted sift(const std::string& from, const std::string& to) {
        if (!give_way_to_orders(*context_)) return Reply{Reply::Kind::try_later};
        const Result<std::vector<FolderEntry>> entries = list_folder(from);
        if (!entries) return by_copying(from);
        for (const FolderEntry& entry : *entries)
            TRY(sift(entry, join_path(from, entry.name), join_path(to, entry.name)));
        return {};
    }

    std::vector<HeldName> found;

private:
    Reply by_copying(const std::string& path) const {
        return refuse_whole_move(*request_, arrival_, {Reason::needs_judging, {path}});
    }

    Sifted sift(const FolderEntry& entry, const std::string& from, const std::string& to) {
        const Guard& guard = context_->guard;
        const FileFacts& facts = *context_->created;
        const Operation arrival = entry.is_link ? Operation::put_link : Operation::put_file;
        Ruling ruling = guard.judge_by_names(arrival, to, facts);
        if (source_ == Source::judged && (ruling.kind == Kind::allowed ||
                                          guard.judge_by_names(arrival, from, facts).kind != Kind::allowed)) {
            return {};
        }
        if (source_ != Source::copy && context_->holding.entry_at(from) != nullptr)
            return context_->holding.is_only_inside(from) ? Sifted() : by_copying(from);
        if (ruling.kind != Kind::allowed) {
            if (ruling.held.path != to || context_->holding.has_entry_beneath(from)) return by_copying(from);
            found.push_back(std::move(ruling.held));
            return {};
        }
        // Whether these make a repository depends on what else arrives.
        const bool may_be_gits =
            contains(std::array{".git", "objects", "commondir"}, ascii_lower(entry.name));
        if (source_ == Source::copy && (may_be_gits || guard.judge(arrival, to, facts).kind != Kind::allowed))
            return by_copying(from);
        const bool is_exempt = source_ != Source::copy && !guard.dependency_folder_of(to).empty();
        return entry.is_folder && !is_exempt ? sift(from, to) : Sifted();
    }

    const Request* request_;
    const Context* context_;
    Source source_;
    std::string arrival_;
};

}  // namespace

Result<std::vector<HeldName>, Reply> kept_back_from(const Request& request, const Change& arrival,
                                                    bool leaves_a_copy) {
    const Context& context = *request.context;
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
    if (is_blind) return refuse_whole_move(request, to, {Reason::moves_held_change});
    Sieve sieve(request, source, to);
    TRY(sieve.sift(from, to));
    return std::move(sieve.found);
}

}  // namespace cordon::helper::broker
