#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/watch_reads.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
namespace fs = std::filesystem;

namespace {

// /dev/shm notifies even where the temporary folder is in an overlay.
struct WatchedTree {
    std::string top = "/dev/shm/cordon-XXXXXX";
    IsUnchanged is_unchanged;

    WatchedTree() {
        REQUIRE(::mkdtemp(top.data()) != nullptr);
        for (const char* folder : {"a/b", "listed", "other"}) fs::create_directories(at(folder));
        std::ofstream(at("a/b/file")) << "old";
        fs::create_symlink("../a/b", at("other/link"));
        Result<IsUnchanged> watch = watch_reads([&] {
            read_small_file(at("other/link/file"));
            exists(at("a/absent/deeper"));
            std::ignore = list_folder(at("listed"));
        });
        INFO(watch.failure().message);
        REQUIRE(watch);
        is_unchanged = *watch;
    }
    WatchedTree(const WatchedTree&) = delete;
    WatchedTree& operator=(const WatchedTree&) = delete;
    ~WatchedTree() {
        std::error_code ignored;
        fs::remove_all(top, ignored);
    }

    std::string at(const std::string& name) const { return top + "/" + name; }
    void touch(const std::string& name) const { std::ofstream(at(name)) << ""; }
};

}  // namespace

TEST_CASE("a watch sees each change to what was read, and no other") {
    const WatchedTree tree;
    tree.touch("a/unread");
    fs::create_directory(tree.at("other/unread"));
    REQUIRE(tree.is_unchanged());

    SECTION("a file is written") {
        std::ofstream(tree.at("a/b/file")) << "new";
    }
    SECTION("a file gets another name") {
        fs::create_hard_link(tree.at("a/b/file"), tree.at("twin"));
    }
    SECTION("a missing name appears") {
        tree.touch("a/absent");
    }
    SECTION("it appears in another case") {
        tree.touch("a/ABSENT");
    }
    SECTION("a listed folder grows") {
        tree.touch("listed/any");
    }
    SECTION("a link goes") {
        fs::remove(tree.at("other/link"));
    }
    SECTION("a folder behind the link moves") {
        fs::rename(tree.at("a/b"), tree.at("moved"));
    }
    SECTION("a folder is closed") {
        fs::permissions(tree.at("a"), fs::perms::owner_all);
    }
    SECTION("the queue overflows") {
        const int most = std::stoi(read_small_file("/proc/sys/fs/inotify/max_queued_events").value());
        for (int count = 0; count <= most; count += 2) {
            tree.touch("a/flood");
            fs::remove(tree.at("a/flood"));
        }
    }
    CHECK_FALSE(tree.is_unchanged());
    CHECK_FALSE(tree.is_unchanged());
}

TEST_CASE("a watch sees a write of which the kernel says nothing") {
    const WatchedTree tree;
    const Fd file(::open(tree.at("a/b/file").c_str(), O_RDWR | O_CLOEXEC));
    auto* text = static_cast<char*>(::mmap(nullptr, 3, PROT_WRITE, MAP_SHARED, file.get(), 0));
    REQUIRE(text != MAP_FAILED);
    // After the first write, not even the file's time changes.
    *text = 'a';
    const IsUnchanged is_unchanged = watch_reads([&] { read_small_file(tree.at("a/b/file")); }).value();
    REQUIRE(is_unchanged());
    *text = 'b';
    CHECK_FALSE(is_unchanged());
    ::munmap(text, 3);
}

TEST_CASE("work that does more than read files gets no watch, and makes nothing") {
    const WatchedTree tree;
    CHECK_FALSE(watch_reads([] { const Fd any(::socket(AF_UNIX, SOCK_STREAM, 0)); }));
    CHECK_FALSE(watch_reads([] { std::ignore = list_folder("/proc/sys"); }));
    CHECK_FALSE(watch_reads([&] { ::mkdir(tree.at("made").c_str(), 0700); }));
    CHECK_FALSE(exists(tree.at("made")));
    const Pipe pipe = make_pipe().value();
    REQUIRE(write_all(pipe.writer.get(), "x"));
    CHECK_FALSE(watch_reads([&] { std::ignore = read_all(pipe.reader.get(), 0); }));
    const auto look_for_too_many = [&] {
        for (int number = 0; number < 3000; ++number) exists(tree.at(concat(number)));
    };
    CHECK_FALSE(watch_reads(look_for_too_many));
}
