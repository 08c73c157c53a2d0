// The command line, parsed.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "orchestrator/policy/formats/formats.hpp"

namespace cordon::cli {

struct PolicyOptions {
    std::string source = "development";  // empty for srt's defaults
    Format format = Format::native;
    std::vector<std::string> allow_read, allow_write, deny_read, deny_write, variables, hosts, published;
    std::optional<std::string> timeout;
    std::optional<std::string> backend;
    std::optional<int> landlock_abi;
};

struct RunOptions {
    PolicyOptions policy;
    std::vector<std::string> argv;
    std::vector<int> keep_fds;
    std::string report;
    bool quiet = false;
    bool debug = false;
};

struct ShowOptions {
    PolicyOptions policy;
    bool for_helper = false;
};

struct CheckOptions {
    PolicyOptions policy;
};

struct LogOptions {
    size_t count = SIZE_MAX;  // of the newest records
    bool as_json = false;
};

struct ServiceOptions {
    bool install = false;  // or else uninstall
};

// Help or the version was asked for, and printed.
struct Done {};

using Options = std::variant<Done, RunOptions, ShowOptions, CheckOptions, LogOptions, ServiceOptions>;

// Throws on a mistake.
Options parse_options(std::vector<std::string> words, const Caller& caller);

// The chosen preset or file, with the flags added.
PolicySpec build_spec(const PolicyOptions& options, const Caller& caller);

int execute(const RunOptions& options, const Caller& caller);
int execute(const ShowOptions& options, const Caller& caller);
int execute(const CheckOptions& options, const Caller& caller);
int execute(const LogOptions& options, const Caller& caller);
int execute(const ServiceOptions& options, const Caller& caller);

}  // namespace cordon::cli
