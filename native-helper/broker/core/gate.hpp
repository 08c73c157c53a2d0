// Steps three and four: authorize, and perform.
//
// The broker has write rights that the command lacks, so this is where the command could gain something. A
// handler gets a Permit from `authorize` alone, and does what was permitted through `perform` alone.
//
// Where `authorize` gives no Permit, it gives the call's answer: an error, or that the kernel is to go on
// under the command's own rights, or that the call must be tried again.
#pragma once

#include "native-helper/broker/core/request.hpp"
#include "native-helper/broker/core/turn.hpp"

namespace cordon::helper::broker {

// What the handler can do about a file whose content decides.
enum class Content : uint8_t {
    unchecked,    // nothing, so such a change is refused
    stays_empty,  // it makes a file that cannot be written through
    checked,      // it meets the Permit's condition
};

struct Change {
    Operation operation;
    const ResolvedPath* place;
    Content content = Content::unchecked;
    const ResolvedPath* source = nullptr;  // for a folder that is being renamed to `place`

    // As `authorize` has found.
    bool is_held = false;
    bool arrives_as_copy = false;
};

// For a place where the broker does not guard.
enum class Elsewhere : uint8_t {
    left_to_kernel,     // Landlock covers the call
    judged,             // it does not, so the broker performs or refuses it
    judged_unless_own,  // the same, but for pipes and files that the caller was handed to write
};

// A descriptor of the caller's. Whoever can write a file's content gains nothing by its attributes.
class FileBeingWritten {
public:
    // Nothing unless the call names a descriptor that is open for writing to a regular file.
    static std::optional<FileBeingWritten> of(const Request& request);
    int get() const { return file_.get(); }

private:
    explicit FileBeingWritten(Fd file) : file_(std::move(file)) {}

    Fd file_;
};

struct Reading {
    const ResolvedPath* place;
    int flags;  // of the open
    Elsewhere elsewhere = Elsewhere::left_to_kernel;
};

class Permit;
using Authorization = Result<Permit, Reply>;

// All of the changes, or none.
Authorization authorize(const Request& request, std::vector<Change> changes, Elsewhere elsewhere);
Permit authorize(const Request& request, const FileBeingWritten& file);
Authorization authorize(const Request& request, const Reading& reading);

class Permit {
public:
    // `allowed`, unless the content of a change that was Content::checked has yet to pass.
    const Ruling& condition() const { return condition_; }

    // `act` makes the system call, on the places that were authorized.
    template <typename Act>
    Reply perform(Act act) const {
        // The handles are then the host's.
        if (is_engines()) return Reply::failure(EACCES);
        const bool is_known = TRY(about_to_perform());
        Reply reply = act();
        if (is_known) request_->context->recording.add_known(result_of(reply));
        return reply;
    }

    // The same for an `act` that only makes a new name, and touches none of the broker's state. A crew serves
    // other calls meanwhile, so the brokers' lock may have been released by the time that this returns.
    template <typename Act>
    Reply perform_beside_others(Act act) const {
        Context& context = *request_->context;
        if (!takes_turns() || order_ || context.lock.is_held_alone()) return perform(act);
        const bool is_known = TRY(about_to_perform());
        const uint64_t epoch = context.recording.epoch();
        context.lock.keep();
        Reply reply;
        FileStatus made;
        {
            const Errand away;
            reply = act();
            if (is_known) made = result_of(reply);
        }
        if (epoch == context.recording.epoch()) context.recording.add_known(made);
        return reply;
    }

    // Whether a held name itself is to be made, removed or moved, which only the engine can do.
    bool is_engines() const { return order_ && condition_.kind == Ruling::Kind::allowed; }
    // The same, or it may hold settings that have not met the condition.
    bool can_be_held() const { return order_.has_value(); }
    // With a `mode`, it makes or removes that kind of file. `text` is a file's content, or a link's target.
    Reply perform_by_engine(mode_t mode = 0, std::string text = {}) const;

private:
    friend Authorization authorize(const Request& request, std::vector<Change> changes, Elsewhere elsewhere);
    friend Permit authorize(const Request& request, const FileBeingWritten& file);
    friend Authorization authorize(const Request& request, const Reading& reading);

    explicit Permit(const Request& request) : request_(&request) {}
    // The one place that every change passes just before it happens, and is recorded for undo. Says whether
    // what it makes is then known to the recorder.
    Result<bool, Reply> about_to_perform() const;
    FileStatus result_of(const Reply& reply) const;

    const Request* request_;
    std::vector<Change> changes_;
    Ruling condition_;
    std::optional<holding::Order> order_;
};

// Whether a file that may not be written is to be opened for reading instead. See BrokerMode::ReadOnlyFiles.
bool settles_for_reading(const Request& request, const ResolvedPath& place);
// The answer for a file that the command reads with other content.
std::optional<Reply> show_instead(const Request& request, const std::string& path, int flags);

// Each reports a denial to the engine.
void report(const Request& request, control::Denial denial, const Ruling& ruling);
// For a path that does not lead anywhere inside, which may be because it is hidden.
void report_absent(const Request& request, DenialKind kind, const Error& failure);
// For a rename that cannot be done in one piece. The answer is EXDEV, on which mv copies.
Reply refuse_whole_move(const Request& request, const std::string& path, Reason reason);
// For what a check of content or a system call has stopped.
Reply refuse(const Request& request, const std::string& path, const Objection& objection);

}  // namespace cordon::helper::broker
