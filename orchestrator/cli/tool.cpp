// cordon tool.
#include <fcntl.h>

#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/tools/grants.hpp"
#include "orchestrator/tools/manifest.hpp"
#include "orchestrator/tools/signature.hpp"
#include "orchestrator/vault/secret_input.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr size_t largest_manifest = size_t{1} << 20U;
constexpr size_t largest_key = 4096;
constexpr std::string_view builtin_prefix = "builtin:";

Json read_json(const std::string& path) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC));
    if (!file) throw Failure(os_error("cannot open ", quote(path)));
    const Result<std::string> text = read_all(file.get(), largest_manifest);
    if (!text) throw Failure(quote(path), " ", text.failure().message);
    return or_throw(parse_json(*text, printable(path)));
}

std::string key_path(const ToolOptions& options, const UserContext& caller) {
    if (!options.key_file.empty()) return options.key_file;
    or_throw(open_state_folder(caller));
    return join_path(or_throw(state_folder(caller)), "signing-key.pem");
}

void make_key(const std::string& path) {
    const Sensitive key = crypto::new_private_key();
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file && errno == EEXIST) throw Failure(quote(path), " exists, and may be a key; name another file");
    if (!file) throw Failure(os_error("cannot make ", quote(path)));
    if (!write_all(file.get(), key.view()) || ::fsync(file.get()) != 0) {
        const Error cause = os_error("cannot write ", quote(path));
        ::unlink(path.c_str());
        throw Failure(cause);
    }
    log::notice(concat("the private key is in ", path));
    print(to_hex(crypto::public_key_of(key).value_or("")) + "\n");
}

void sign(const ToolOptions& options, const UserContext& caller) {
    const Json manifest = read_json(options.subject);
    read_manifest(manifest, printable(options.subject), caller);
    const std::string path = key_path(options, caller);
    const Fd file(::open(path.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC));
    if (!file)
        throw Failure(os_error("cannot open ", quote(path)).message,
                      "; make a key with `cordon tool keygen`");
    const Sensitive key = read_sensitive(file.get(), largest_key, quote(path));
    print(to_text(signed_with(key, manifest), JsonLayout::indented) + "\n");
}

Tool read_candidate(const ToolOptions& options, const UserContext& caller) {
    if (options.subject.starts_with(builtin_prefix)) {
        for (Tool& tool : builtin_tools(caller)) {
            if (tool.id == options.subject.substr(builtin_prefix.size())) return std::move(tool);
        }
        throw Failure("there is no ", quote(options.subject), "; see `cordon tool list`");
    }
    const std::string name = printable(options.subject);
    const Json manifest = read_json(options.subject);
    const std::string signer = verified_signer(manifest, name);
    Tool tool = read_manifest(manifest, name, caller);
    if (signer.empty() && !options.allows_unsigned) {
        throw Failure(name, " is not signed; if you trust it all the same, add --allow-unsigned");
    }
    tool.public_key = signer;
    return tool;
}

std::string describe_tool(const Tool& tool) {
    std::string text = concat(tool.id, " ", tool.version, ", ");
    if (tool.is_builtin) {
        text += "built in";
    } else {
        text += tool.public_key.empty() ? "NOT SIGNED" : "signed by " + tool.public_key;
    }
    if (!tool.revoked_at.empty()) text += concat(", revoked at ", tool.revoked_at);
    if (!tool.grants.empty() && !tool.grants.front().granted_at.empty()) {
        text += concat(", granted at ", tool.grants.front().granted_at);
    }
    text = printable(text) + "\n";
    for (const Grant& grant : tool.grants) text += describe(grant);
    return tool.grants.empty() && tool.revoked_at.empty() ? text + "  nothing but to run one program\n"
                                                          : text;
}

void install(const ToolOptions& options, const UserContext& caller) {
    std::vector<std::string> words{"install", options.subject};
    audited(caller, "tool", words, [&] {
        const Tool tool = read_candidate(options, caller);
        words.insert(words.end(),
                     {tool.id, tool.version, tool.public_key.empty() ? "unsigned" : tool.public_key});
        for (const Grant& grant : tool.grants) {
            words.push_back(
                concat(name_of(capability_names, grant.capability), " ", to_text(constraints_of(grant))));
        }
        const std::string question = reason_to_ask(read_tools(caller), tool, caller);
        or_throw(write_all(
            STDERR_FILENO,
            concat(describe_tool(tool), question.empty() ? "It asks for nothing new." : question, "\n")));
        if (!question.empty() && !options.agrees && !user_agrees("Grant this?")) {
            throw Failure("nothing was granted; answer y, or add --yes");
        }
        install_tool(caller, tool, !question.empty());
        log::notice(concat("installed; use it with: cordon run --tool ", tool.id, " -- COMMAND"));
    });
}

void list_tools(const ToolOptions& options, const UserContext& caller) {
    const Tools tools = read_tools(caller);
    if (options.as_json) {
        print(escaped_json(to_json(tools)) + "\n");
        return;
    }
    for (const auto& [id, tool] : tools) print(describe_tool(tool));
}

}  // namespace

int execute(const ToolOptions& options, const UserContext& caller) {
    using Action = ToolOptions::Action;
    const std::string& subject = options.subject;
    switch (options.action) {
    case Action::keygen:
        audited(caller, "tool", {"keygen"}, [&] { make_key(key_path(options, caller)); });
        break;
    case Action::sign: audited(caller, "tool", {"sign", subject}, [&] { sign(options, caller); }); break;
    case Action::install: install(options, caller); break;
    case Action::list: list_tools(options, caller); break;
    case Action::revoke:
        audited(caller, "tool", {"revoke", subject}, [&] { revoke_tool(caller, subject); });
        break;
    }
    return 0;
}

}  // namespace cordon::cli
