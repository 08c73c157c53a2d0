// Reads and changes files as the commands of a kept sandbox would. cordon's helper does it inside, as a run
// of its own, so the policy, held changes and undo apply, and this process opens none of those files.
#pragma once

#include "orchestrator/engine/sandbox.hpp"
#include "proto/wire/file_call.hpp"

namespace cordon {

struct FileOrder {
    file_call::Request request;
    std::string data;  // to be written
    std::shared_ptr<Sandbox> sandbox;
    std::string sandbox_name;  // for the audit log
    Json requester;            // likewise, from describe_requester
    Scope scope;               // aborting it gives the call up
};

struct FileResult {
    file_call::Answer answer;
    std::vector<std::string> held;  // as in a run's result
    undo::Outcome changes;
};

// Its message names the path, the cause, and what would allow it.
class FileFailure : public Failure {
public:
    FileFailure(std::string_view message, int number, std::vector<Violation> violations)
        : Failure(message), number_(number), violations_(std::move(violations)) {}

    int number() const { return number_; }
    // {errno, violations}
    Json details() const;

private:
    int number_;
    std::vector<Violation> violations_;
};

// Throws FileFailure, or another Failure if nothing could be started in the sandbox.
Task<FileResult> access_file(Engine* engine, FileOrder order);

// As the RPC method answers.
Json to_json(file_call::Verb verb, const FileResult& result);

}  // namespace cordon
