// The calls that differ between systems. None follows a link, and each that fails sets errno.
#pragma once

#include <optional>

#include "orchestrator/workspace/undo/state.hpp"

namespace cordon::undo::system {

// Of `folder` itself if `name` is empty.
std::optional<State> examine(int folder, const std::string& name);
// Also of one that may be neither read nor searched.
int open_handle(int folder, const std::string& name);
bool set_mode(int handle, mode_t mode);

// Each as its name, a NUL, the length of its value in decimal, a NUL and the value. Sorted.
std::optional<std::string> read_attributes(int folder, const std::string& name);
// Leaves it with exactly these, as far as the user may set them.
bool write_attributes(int folder, const std::string& name, std::string_view packed);

// Into an empty file. It shares blocks where it can, and keeps holes.
bool copy_content(int from, int to, uint64_t size);

void allocate(int file, off_t size);

enum class Use : uint8_t { any, writing };
// By another descriptor or a mapping. Nothing where the kernel does not say, as for another user's file.
std::optional<bool> is_open_for(Use use, int file);

bool rename_unless_taken(int folder, const std::string& name, int new_folder, const std::string& new_name);
void name_this_process(const char* name);

}  // namespace cordon::undo::system
