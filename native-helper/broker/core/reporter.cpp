#include "native-helper/broker/core/reporter.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_targets = 2048;
// Most turn out to be absent outside too, and must not crowd the rest out.
constexpr size_t most_absent = 1536;
constexpr size_t most_refused = 64;
constexpr size_t longest_text = 1900;

void count(int32_t& number) {
    if (number < INT32_MAX) ++number;
}

}  // namespace

void Reporter::report(control::Denial denial, const CallingThread* caller) {
    denial.target.resize(std::min(denial.target.size(), longest_text));
    std::vector<std::string>& facts = denial.reason.facts;
    for (std::string& fact : facts) fact.resize(std::min(fact.size(), longest_text / facts.size()));
    const auto same = std::ranges::find_if(known_, [&](const Known& other) {
        return other.denial.target == denial.target && other.denial.kind == denial.kind &&
               other.denial.reason == denial.reason && other.denial.needs_folder == denial.needs_folder;
    });
    if (same != known_.end()) return count(same->unsent);
    if (denial.is_absent && ++absent_ > most_absent) return;
    if (known_.size() >= most_targets) return count(dropped_);
    if (caller != nullptr) denial.process = caller->name();
    known_.push_back({std::move(denial)});
}

void Reporter::note_refused(uint16_t port, const CallingThread& caller) {
    if (!served_.empty() && served_[port]) return;
    const auto same = std::ranges::find(refused_, port, &Refused::port);
    if (same != refused_.end()) return count(same->unsent);
    if (refused_.size() < most_refused) refused_.push_back({port, caller.name(), 1});
}

void Reporter::note_served(uint16_t port) {
    served_.resize(size_t{UINT16_MAX} + 1);
    served_[port] = true;
    std::erase_if(refused_, [&](const Refused& each) { return each.port == port; });
}

void Reporter::send_new() {
    for (; announced_ < known_.size(); ++announced_) {
        (void)control::send(channel_, control::Type::denied, 1, control::encode(known_[announced_].denial));
    }
}

void Reporter::flush() {
    send_new();
    for (Known& each : known_) {
        if (each.unsent == 0) continue;
        (void)control::send(channel_, control::Type::denied, std::exchange(each.unsent, 0),
                            control::encode(each.denial));
    }
    for (const Refused& each : std::exchange(refused_, {})) {
        const control::Denial denial{
            DenialKind::network, concat("localhost:", each.port), {}, each.process, true, true};
        (void)control::send(channel_, control::Type::denied, each.unsent, control::encode(denial));
    }
    if (dropped_ == 0) return;
    const control::Denial rest{
        DenialKind::limit, "further targets", {Reason::broker_keeps_only, {concat(most_targets)}}};
    (void)control::send(channel_, control::Type::denied, std::exchange(dropped_, 0), control::encode(rest));
}

}  // namespace cordon::helper::broker
