#include "native-helper/broker/net/unix_destination.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstdlib>

#include "native-helper/broker/core/gate.hpp"
#include "native-helper/broker/net/connect.hpp"
#include "native-helper/broker/no_namespaces/processes.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t name_offset = offsetof(sockaddr_un, sun_path);

bool was_made_inside(const Context& context, const FileStatus& socket) {
    const auto holds_it = [&](const std::string& folder) {
        return FileStatus::of(AT_FDCWD, folder).device == socket.device;
    };
    return context.created->has(socket) || std::ranges::any_of(context.policy->private_folders, holds_it);
}

// Of an abstract name on the host's network. The kernel's list can skip rows, and blurs names, so it shows
// only that a socket which we bound to this very name is still there.
Standing holder_of(const Context& context, const std::string& name, int socket) {
    const std::string fact = holding(name, socket);
    FileStatus holder = FileStatus::of(socket);
    std::string shown = " " + name;
    std::ranges::replace(shown, '\0', '@');
    const Fd list(::open("self/net/unix", O_RDONLY | O_CLOEXEC));
    const std::string text = read_all(list.get(), size_t{64} << 20U).or_empty();
    Standing found = Standing::absent;
    for (const std::string_view line : split(text, '\n')) {
        // Address, references, protocol, flags, type, state, inode, name.
        const std::vector<std::string_view> fields = split(line.ends_with(shown) ? line : "", ' ');
        if (fields.size() < 8 || (socket_option(socket, SO_TYPE) != SOCK_DGRAM && fields[3] == "00000000"))
            continue;
        holder.inode = std::strtoull(std::string(fields[6]).c_str(), nullptr, 10);
        if (context.created->has(context.created->with_fact(holder, fact))) return Standing::inside;
        found = Standing::outside;
    }
    return found;
}

// As one that an earlier run left. A datagram socket's connect reaches no server: it sends nothing, at most
// changes the state that `ss` shows, and fails in another way if the name is any other kind's.
bool is_abandoned(const Fd& socket_file) {
    const Fd probe(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const std::string address = unix_address(own_descriptor(socket_file.get()));
    return probe &&
           ::connect(probe.get(), as_sockaddr(address), static_cast<socklen_t>(address.size())) != 0 &&
           errno == ECONNREFUSED;
}

}  // namespace

std::optional<std::string> unix_name(const std::string& address) {
    if (address.size() <= name_offset || address.size() > sizeof(sockaddr_un) ||
        family_of(address) != AF_UNIX) {
        return {};
    }
    const std::string name = address.substr(name_offset);
    return name.front() == '\0' ? name : name.substr(0, name.find('\0'));
}

std::string unix_address(std::string_view path) {
    const sa_family_t family = AF_UNIX;
    return concat(std::string_view(reinterpret_cast<const char*>(&family), sizeof family), path);
}

std::string holding(const std::string& name, int socket) {
    return concat(socket_option(socket, SO_TYPE), name);
}

Result<UnixDestination> authorize_destination(const Request& request, std::string address, int socket) {
    const Context& context = *request.context;
    const std::optional<std::string> name = unix_name(address);
    if (!name) return UnixDestination{std::move(address), {}};
    if (name->front() == '\0') {
        const bool is_open =
            context.policy->mode.has_own_network() || context.policy->mode.opens_all_sockets();
        const Standing holder = is_open ? Standing::inside : holder_of(context, *name, socket);
        if (holder == Standing::inside) return UnixDestination{std::move(address), {}};
        if (holder == Standing::absent) return Error{{}, ECONNREFUSED};
        report(request, {DenialKind::socket, "@" + name->substr(1)},
               {Ruling::Kind::forbidden, {Reason::hosts_socket}});
        return Error{{}, EACCES};
    }
    request.context->forget_what_may_have_changed();
    const Result<ResolvedPath> place = resolve_path(request.caller, AT_FDCWD, *name, LastName::followed);
    Result<Fd> handle = place ? place->handle() : place.failure();
    const FileStatus status = FileStatus::of(handle.or_empty().get());
    if (handle && was_made_inside(context, status)) {
        return UnixDestination{unix_address(own_descriptor(handle->get())), std::move(*handle)};
    }

    const std::string path = place ? place->path : place.failure().message;
    const Ruling ruling = path.starts_with('/') ? context.guard.judge_socket(path) : Ruling();
    const bool is_socket = handle && S_ISSOCK(status.type);
    const bool may_be_hidden = ruling.denies() && context.guard.judge_reading(path).denies();
    // Programs clear such a socket away only on this error.
    if (is_socket && ruling.denies() && !may_be_hidden && is_abandoned(*handle))
        return Error{{}, ECONNREFUSED};
    if (is_socket ? ruling.denies() : may_be_hidden) {
        report(request, {.kind = DenialKind::socket, .target = path, .is_absent = !is_socket}, ruling);
    }
    if (!is_socket) return Error{{}, handle ? ECONNREFUSED : handle.failure().number};
    if (ruling.denies() || place->is_foreign) return Error{{}, EACCES};
    return UnixDestination{unix_address(own_descriptor(handle->get())), std::move(*handle)};
}

}  // namespace cordon::helper::broker
