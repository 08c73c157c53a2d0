#include "orchestrator/backends/bwrap/populate.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "orchestrator/backends/bwrap/mounts.hpp"
#include "orchestrator/backends/bwrap/process_numbers.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::bwrap {
namespace {

using Kind = Step::Kind;

Result<Fd> open_beneath(int root, std::string_view path) {
    return open_exact(root, std::string(path == "/" ? "." : path.substr(1)));
}

Result<bool> is_folder(int fd) {
    struct stat status{};
    if (::fstat(fd, &status) != 0) return os_error("fstat");
    if (S_ISLNK(status.st_mode)) return Error{"it has become a link", ELOOP};
    return S_ISDIR(status.st_mode);
}

Result<Fd> make_folder(int parent, const std::string& name) {
    if (::mkdirat(parent, name.c_str(), 0755) != 0 && errno != EEXIST) return os_error("mkdir");
    return open_exact(parent, name);
}

Result<Fd> make_file(int parent, const std::string& name, mode_t mode, std::string_view content = {}) {
    const Fd file(::openat(parent, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file && errno != EEXIST) return os_error("cannot make a file");
    TRY(write_all(file.get(), content));
    return open_exact(parent, name);
}

Result<Fd> make_blank(int parent, const std::string& name, const Step& step) {
    const Fd file(::openat(parent, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           step.is_executable ? S_IXUSR : 0));
    if (!file || ::ftruncate(file.get(), static_cast<off_t>(step.size)) != 0)
        return os_error("cannot make a file");
    return open_exact(parent, name);
}

// Programs refuse a runtime folder that others could enter.
const char* mode_for(std::string_view private_folder) {
    return contains(std::array{"tmp", "shm"}, base_name(private_folder)) ? "1777" : "0700";
}

Status bind(int source, int place, Restriction restriction = Restriction::read_only) {
    return attach(TRY(clone_tree(source, restriction)).get(), place);
}

// Nothing unless the step shows a tree of the host's.
std::optional<Restriction> restriction_of(const Step& step) {
    if (step.kind == Kind::read) return Restriction::read_only;
    if (step.kind == Kind::write || step.kind == Kind::home) return Restriction::writable;
    return step.kind == Kind::device ? std::optional(Restriction::device) : std::nullopt;
}

const std::string& source_of(const Step& step) {
    return step.kind == Kind::home ? step.text : step.path;
}

bool is_same_namespace(int one, int other) {
    struct stat first{};
    struct stat second{};
    return ::fstat(one, &first) == 0 && ::fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

class Mounter {
public:
    explicit Mounter(HeadStart ahead) : ahead_(std::move(ahead)) {}

    // Trees are taken from our own copy of the host's mounts.
    Status enter(int mount_namespace, const Plan& plan) {
        sandbox_namespace_ = mount_namespace;
        if (!ahead_.mount_namespace && !become_owner_of(mount_namespace))
            return os_error("cannot enter its user namespace");
        host_namespace_.reset(::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
        host_ = TRY(open_exact(AT_FDCWD, "/"));
        TRY(switch_to(sandbox_namespace_));
        root_ = TRY(open_exact(AT_FDCWD, "/"));
        if (plan.root != View::nothing) TRY(make_private(root_.get()));
        ::umask(0);

        scratch_ = TRY(new_tmpfs("0755"));
        TRY(attach(scratch_.get(), TRY(open_beneath(root_.get(), staging_folder)).get()));
        empty_folder_ = TRY(make_folder(scratch_.get(), "empty"));
        closed_file_ = TRY(make_file(scratch_.get(), "closed", 0));
        devices_ = TRY(open_beneath(root_.get(), "/dev"));
        if (plan.root == View::nothing) regions_.push_back({"/", TRY(open_beneath(root_.get(), "/"))});
        return {};
    }

    Status apply(const Step& step) {
        while (!regions_.empty() && !is_within(step.path, regions_.back().path)) regions_.pop_back();
        switch (step.kind) {
        case Kind::read:
        case Kind::write:
        case Kind::home:
        case Kind::device: return show(step);
        case Kind::terminals: return mount_own(step.path, new_devpts());
        case Kind::private_folder:
            return mount_own(step.path, new_private_folder(step.text, mode_for(step.path)));
        case Kind::hide: return hide(step);
        case Kind::blank:
            // A command can put any name into git's index.
            std::ignore = !step.text.empty() ? link(step)
                                             : provide(step.path, [&](int parent, const std::string& name) {
                                                   return make_blank(parent, name, step);
                                               });
            return {};
        case Kind::freeze: return freeze(step.path);
        case Kind::substitute: return substitute(step);
        case Kind::folder:
            return provide(step.path,
                           [](int parent, const std::string& name) { return make_folder(parent, name); });
        case Kind::file:
            return provide(step.path, [&](int parent, const std::string& name) {
                return make_file(parent, name, 0444, step.text);
            });
        case Kind::link: return link(step);
        }
        return {};
    }

    // The kernel refuses to rename or remove a mount point wherever in the namespace it is one. So pins
    // are mounted in a second view of the finished tree, and hold without being seen.
    Status pin(const std::string& path) {
        if (!second_view_) {
            const Fd tree = TRY(clone_tree(root_.get(), Restriction::read_only));
            TRY(attach(tree.get(), TRY(make_folder(scratch_.get(), "pins")).get()));
            second_view_ = TRY(open_exact(scratch_.get(), "pins"));
        }
        const Fd place = TRY(open_beneath(second_view_.get(), path));
        // Links are pinned too, under a file.
        return bind(is_folder(place.get()).or_empty() ? empty_folder_.get() : closed_file_.get(),
                    place.get());
    }

    Status finish(const Plan& plan) {
        TRY(bind(empty_folder_.get(), scratch_.get()));
        TRY(make_read_only(devices_.get()));
        // The kernel is slow to dismantle our copy of the host's mounts, so that waits for our exit.
        host_namespace_.release();
        return plan.root == View::nothing ? make_read_only(root_.get()) : Status();
    }

private:
    struct Region {
        std::string path;
        Fd own;  // the same folder, writable, if the file system is ours; nothing if it is the host's
    };

    // Has `make` create `path`, with the folders above it, unless it lies in a folder of the host's.
    template <typename Make>
    Status provide(const std::string& path, Make make) {
        const bool in_devices =
            is_beneath(path, "/dev") && (regions_.empty() || !is_beneath(regions_.back().path, "/dev"));
        const bool is_ours =
            in_devices || (!regions_.empty() && regions_.back().own && !is_within(path, "/proc"));
        const std::string_view top = in_devices ? "/dev"
                                     : is_ours  ? std::string_view(regions_.back().path)
                                                : path;
        if (top == path) return {};
        Fd parent = TRY(open_exact(in_devices ? devices_.get() : regions_.back().own.get(), "."));
        for (const std::string_view name : split(relative_to(parent_of(path), top), '/')) {
            parent = TRY(make_folder(parent.get(), std::string(name)));
        }
        TRY(make(parent.get(), std::string(base_name(path))));
        return {};
    }

    Result<Fd> mount_point(const std::string& path, bool for_folder) {
        TRY(provide(path, [&](int parent, const std::string& name) {
            return for_folder ? make_folder(parent, name) : make_file(parent, name, 0);
        }));
        return open_beneath(root_.get(), path);
    }

    Result<Fd> copy_of_hosts(const Step& step) {
        if (auto made = ahead_.trees.extract(&step)) return std::move(made.mapped());
        const Fd source = TRY(open_beneath(host_.get(), source_of(step)));
        TRY(is_folder(source.get()));
        TRY(switch_to(host_namespace_.get()));
        Result<Fd> cloned = clone_tree(source.get(), restriction_of(step).value());
        TRY(switch_to(sandbox_namespace_));
        return cloned;
    }

    Status show(const Step& step) {
        const Fd tree = TRY(copy_of_hosts(step));
        const bool folder = TRY(is_folder(tree.get()));
        TRY(attach(tree.get(), TRY(mount_point(step.path, folder)).get()));
        regions_.push_back({step.path, {}});
        return {};
    }

    Status mount_own(const std::string& path, Result<Fd> made) {
        Fd tree = TRY(std::move(made));
        TRY(attach(tree.get(), TRY(mount_point(path, true)).get()));
        regions_.push_back({path, std::move(tree)});
        return {};
    }

    Status hide(const Step& step) {
        const Fd place = TRY(mount_point(step.path, true));
        Fd mask;
        if (TRY(is_folder(place.get()))) {
            mask = TRY(make_folder(scratch_.get(), concat(++made_)));
        } else if (step.size > 0 || step.is_executable) {
            return bind(TRY(make_blank(scratch_.get(), concat(++made_), step)).get(), place.get());
        }
        TRY(bind(mask ? mask.get() : closed_file_.get(), place.get()));
        regions_.push_back({step.path, std::move(mask)});
        return {};
    }

    Status freeze(const std::string& path) {
        const Fd place = TRY(open_beneath(root_.get(), path));
        TRY(is_folder(place.get()));
        return bind(place.get(), place.get());
    }

    Status substitute(const Step& step) {
        const Fd place = TRY(mount_point(step.path, false));
        TRY(is_folder(place.get()));
        return bind(TRY(make_file(scratch_.get(), concat(++made_), 0444, step.text)).get(), place.get());
    }

    Status link(const Step& step) {
        return provide(step.path, [&](int parent, const std::string& name) {
            return ::symlinkat(step.text.c_str(), parent, name.c_str()) == 0 ? Status() : os_error("symlink");
        });
    }

    HeadStart ahead_;
    int sandbox_namespace_ = -1;
    Fd host_namespace_;
    Fd host_;
    Fd root_;
    Fd devices_;
    Fd scratch_;  // holds the masks and the second view; covered at the end
    Fd second_view_;
    Fd empty_folder_;
    Fd closed_file_;
    std::vector<Region> regions_;  // those that hold the current step's path, outermost first
    size_t made_ = 0;
};

// Whether the path was still there. It is tried again first, since a file that an editor replaces
// vanishes only for the descriptor that was just opened.
template <typename Action>
Result<bool> unless_vanished(const std::string& path, Action action) {
    for (int attempt = 0; attempt < 3; ++attempt) {
        const Status status = action();
        if (status) return true;
        const Error cause = status.failure();
        if (cause.number == ENOENT || cause.number == ENOTDIR) continue;
        const std::string_view hint =
            cause.number == ENOSPC ? "; there are too many mounts, so deny whole folders" : "";
        return Error{concat("cannot mount ", quote(path), ": ", cause.message, hint), cause.number};
    }
    return false;
}

}  // namespace

HeadStart take_head_start(pid_t first_process, const Plan& plan) {
    // Each takes a descriptor.
    constexpr size_t most_trees = 64;
    const ProcessNumbers numbers;
    Fd mounts(::open(concat("/proc/", first_process, "/ns/mnt").c_str(), O_RDONLY | O_CLOEXEC));
    if (!mounts || !become_owner_of(mounts.get())) return {};
    HeadStart ahead{std::move(mounts)};
    numbers.start_at_random(first_process);
    for (const Step& step : plan.steps) {
        const std::optional<Restriction> restriction = restriction_of(step);
        if (!restriction || ahead.trees.size() == most_trees) continue;
        const Result<Fd> source = open_exact(AT_FDCWD, source_of(step));
        if (!source || !is_folder(source->get())) continue;
        if (Result<Fd> tree = clone_tree(source->get(), *restriction))
            ahead.trees.emplace(&step, std::move(*tree));
    }
    return ahead;
}

Result<std::vector<std::string>> populate(int mount_namespace, const Plan& plan, HeadStart ahead) {
    if (!is_same_namespace(ahead.mount_namespace.get(), mount_namespace)) ahead = {};
    std::optional<ProcessNumbers> numbers;
    if (!ahead.mount_namespace) numbers.emplace();
    Mounter mounter(std::move(ahead));
    TRY(mounter.enter(mount_namespace, plan));
    if (numbers) numbers->start_at_random(1);
    std::vector<std::string> unguarded;
    for (const Step& step : plan.steps) {
        const bool done = TRY(unless_vanished(step.path, [&] { return mounter.apply(step); }));
        if (!done && step.is_guard()) unguarded.push_back(step.path);
    }
    for (const std::string& pin : plan.pins) {
        if (!TRY(unless_vanished(pin, [&] { return mounter.pin(pin); }))) unguarded.push_back(pin);
    }
    TRY(mounter.finish(plan));
    return unguarded;
}

}  // namespace cordon::bwrap
