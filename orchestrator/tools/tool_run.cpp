#include "orchestrator/tools/tool_run.hpp"

#include <fcntl.h>

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/tools/grants.hpp"
#include "orchestrator/tools/tool_policy.hpp"

namespace cordon {
namespace {

constexpr size_t most_handed_over = size_t{64} * 1024;
constexpr size_t most_names = 32;

// The last value of each. What is malformed may be a bare value, so nothing of it is kept.
std::map<std::string, std::string_view> assignments_in(std::string_view text, bool& has_malformed) {
    // A line without its end may have been cut short.
    has_malformed = !text.empty() && !text.ends_with('\n');
    std::map<std::string, std::string_view> values;
    for (const std::string_view line : split(text.substr(0, text.rfind('\n') + 1), '\n')) {
        const size_t equals = line.find('=');
        const std::string name(line.substr(0, equals));
        if (line.find_first_not_of('=', equals) == std::string_view::npos || !check_secret_name(name) ||
            (values.size() == most_names && !values.contains(name))) {
            has_malformed = true;
        } else {
            values[name] = line.substr(equals + 1);
        }
    }
    return values;
}

}  // namespace

ToolRun::ToolRun(Setting setting) : setting_(std::move(setting)) {
    if (!check_grants().empty() && setting_.may_store)
        vault_.emplace(setting_.vault_owner, setting_.prompting);
}

std::vector<std::string> ToolRun::require_grants(const UserContext& owner, const std::string& id,
                                                 const Environment& environment) {
    try {
        const Tool tool = granted_tool(owner, id);
        const auto made_from = environment.find(grants_variable);
        if (made_from == environment.end() || made_from->second != digest_of_grants(tool)) {
            throw Failure("the grants of the tool ", quote(tool.id), " have changed; open its sandbox again");
        }
        return tool.subjects_of(Capability::secret_write);
    } catch (const Failure& cause) {
        throw BadPolicy(cause.what());
    }
}

void ToolRun::equip(std::vector<int>& numbers, std::vector<Fd>& descriptors, Environment& environment) {
    if (!vault_) return;
    Pipe pipe = or_throw(make_pipe());
    handed_over_ = std::move(pipe.reader);
    // What the run leaves behind may keep the other end open.
    ::fcntl(handed_over_.get(), F_SETFL, O_NONBLOCK);
    int number = STDERR_FILENO + 1;
    while (contains(numbers, number)) ++number;
    numbers.push_back(number);
    descriptors.push_back(std::move(pipe.writer));
    environment["CORDON_SECRET_FD"] = concat(number);
}

ToolRun::Outcome ToolRun::store_secrets() const {
    Outcome outcome;
    Sensitive text(most_handed_over);
    const ssize_t count = handed_over_ ? ::read(handed_over_.get(), text.data(), most_handed_over) : 0;
    if (count <= 0 || !vault_) return outcome;
    bool has_malformed = false;
    for (const auto& [name, value] :
         assignments_in(text.view().substr(0, static_cast<size_t>(count)), has_malformed)) {
        std::string refusal;
        try {
            if (contains(check_grants(), name)) {
                vault_->set(name, value);
            } else {
                outcome.not_granted.insert(name);
                refusal = "secret:write was not granted for it";
            }
        } catch (const Failure& cause) {
            refusal = cause.what();
            outcome.warnings.push_back(concat("the secret ", name, " was not stored: ", refusal));
        }
        // The run's own line follows, and warns of a log that cannot be written.
        std::ignore = audit_decision(setting_.vault_owner, "secret", setting_.requester,
                                     {"set", name, "--tool", setting_.tool}, refusal);
    }
    if (has_malformed) {
        outcome.warnings.push_back(
            concat("some of what was written to $CORDON_SECRET_FD was dropped; it takes lines "
                   "of NAME=VALUE, for up to ",
                   most_names, " names"));
    }
    return outcome;
}

}  // namespace cordon
