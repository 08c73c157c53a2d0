// Seatbelt has no broker, so nothing is recorded there and no step exists that these could be called for.
#include <cerrno>

#include "orchestrator/workspace/undo/system.hpp"

namespace cordon::undo::system {
namespace {

template <typename Value>
Value unsupported(Value failure) {
    errno = ENOTSUP;
    return failure;
}

}  // namespace

std::optional<State> examine(int /*folder*/, const std::string& /*name*/) {
    return unsupported(std::nullopt);
}

int open_handle(int /*folder*/, const std::string& /*name*/) {
    return unsupported(-1);
}

bool set_mode(int /*handle*/, mode_t /*mode*/) {
    return unsupported(false);
}

std::optional<std::string> read_attributes(int /*folder*/, const std::string& /*name*/) {
    return unsupported(std::nullopt);
}

bool write_attributes(int /*folder*/, const std::string& /*name*/, std::string_view /*packed*/) {
    return unsupported(false);
}

bool copy_content(int /*from*/, int /*to*/, uint64_t /*size*/) {
    return unsupported(false);
}

void allocate(int /*file*/, off_t /*size*/) {}

std::optional<bool> is_open_for(Use /*use*/, int /*file*/) {
    return std::nullopt;
}

bool rename_unless_taken(int /*folder*/, const std::string& /*name*/, int /*new_folder*/,
                         const std::string& /*new_name*/) {
    return unsupported(false);
}

void name_this_process(const char* /*name*/) {}

}  // namespace cordon::undo::system
