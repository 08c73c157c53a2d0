#include "native-helper/confine/capabilities.hpp"

#include <sys/capability.h>

#include <memory>

namespace cordon::helper {
namespace {

using Capabilities = std::unique_ptr<std::remove_pointer_t<cap_t>, decltype(&cap_free)>;

// Without CAP_SETPCAP the bounding set cannot change, and under no_new_privs it cannot be drawn on.
Status drop_bounding_set(cap_t held) {
    cap_flag_value_t permitted = CAP_CLEAR;
    if (cap_get_flag(held, CAP_SETPCAP, CAP_PERMITTED, &permitted) != 0) return os_error("cap_get_flag");
    if (permitted == CAP_CLEAR) return {};
    const cap_value_t needed = CAP_SETPCAP;
    if (cap_set_flag(held, CAP_EFFECTIVE, 1, &needed, CAP_SET) != 0 || cap_set_proc(held) != 0) {
        return os_error("cannot use CAP_SETPCAP");
    }
    for (cap_value_t each = 0; cap_get_bound(each) >= 0; ++each) {
        if (cap_drop_bound(each) != 0) return os_error("cannot empty the bounding set");
    }
    return {};
}

}  // namespace

Status drop_capabilities() {
    const Capabilities held(cap_get_proc(), cap_free);
    const Capabilities none(cap_init(), cap_free);
    if (!held || !none) return os_error("cannot read the capabilities");
    TRY(drop_bounding_set(held.get()));
    // The kernel keeps the ambient set within the permitted one, so this empties it too.
    if (cap_set_proc(none.get()) != 0) return os_error("cannot drop the capabilities");

    const Capabilities left(cap_get_proc(), cap_free);
    if (!left || cap_compare(left.get(), none.get()) != 0) return error("capabilities remain after the drop");
    return {};
}

}  // namespace cordon::helper
