// Looks at, copies and moves single files of any size, which a command may have made and may be changing.
//
// Nothing here follows a link, in any part of a path. A mode that the user could change is no obstacle, or a
// command could hide a file from undo with chmod.
#pragma once

#include <functional>

#include "orchestrator/workspace/undo/system.hpp"
#include "proto/base/fd.hpp"

namespace cordon::undo {

// A name in a folder whose descriptor is borrowed.
struct Spot {
    int folder = -1;
    std::string name;
};

// It keeps the last folder open, so use one only for as long as no folder moves.
class Finder {
public:
    // Good until the next call. `path` is canonical. ENOENT if its folder is none.
    Result<Spot> find(const std::string& path);
    // A state that does not exist, also if the folder does not.
    Result<State> look(const std::string& path);
    // The same, but nothing where that would have to lift a mode for a moment.
    std::optional<State> glance(const std::string& path);

private:
    std::string path_;
    Fd folder_;
};

// `act` returns false and sets errno. After EACCES it is tried again while the owner has all rights on the
// spot's folder and, if `also_on_file`, on what is there.
bool with_rights(const Spot& spot, bool also_on_file, const std::function<bool()>& act);

Result<State> look(const Spot& spot);
// Each completes a state.
void add_attributes(const Spot& spot, State& state);
void add_staged(const Spot& spot, State& state);
bool could_be_git_index(std::string_view path, const State& state);

// A regular file or a folder.
Result<Fd> open_to_read(const Spot& spot);
Result<std::string> read_link(const Spot& spot);
std::optional<bool> is_open_for(system::Use use, const Spot& spot);
bool have_same_content(const Spot& one, const Spot& other);

// Each spot's name.
Result<std::vector<std::string>> names_in(const Spot& folder);
// Calls back for all that is beneath a folder, each folder before its content, until that returns false.
// Returns the first trouble, and goes on past it.
Status walk(const std::string& folder, const std::function<bool(const std::string&, const State&)>& visit);

// With its attributes. `to` must be free, and gets all of it or nothing. `draft` is a name beside it.
Status copy_file(const Spot& from, const Spot& to, const std::string& draft);
// So that its other names see the content too.
Status rewrite_file(const Spot& from, const Spot& to);
Status apply_attributes(const Spot& spot, const State& wanted);
// Absence is no failure.
Status remove(const Spot& spot, bool is_folder);
// `to` must be free.
Status move_file(const Spot& from, const Spot& to);

}  // namespace cordon::undo
