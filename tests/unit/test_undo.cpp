#include "orchestrator/workspace/diff.hpp"
#include "orchestrator/workspace/undo/git.hpp"
#include "orchestrator/workspace/undo/room.hpp"
#include "proto/wire/recording.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

Result<undo::Step> read(const std::string& bytes, const std::string& workspace) {
    return undo::read_step(memory_file("step", bytes).value().get(), "step", workspace, undo::Depth::entries);
}

std::string journal_of(std::initializer_list<std::string> paths) {
    std::string bytes = encode(undo::Summary{.id = 3, .workspace = "/w", .trees = {"/other", "/w"}});
    for (const std::string& path : paths)
        undo::append(bytes, {.path = path, .before = {.mode = S_IFREG | 0644, .modified = -5, .slot = 200}});
    return bytes;
}

}  // namespace

TEST_CASE("a journal that is cut anywhere gives the entries before the cut") {
    const std::string first = journal_of({"/w/a"});
    const std::string both = journal_of({"/w/a", "/w/b"});
    for (size_t length = first.size(); length < both.size(); ++length)
        CHECK(read(both.substr(0, length), "/w").value().entries.size() == 1);
    const undo::Step step = read(both + std::string(100, '\0'), "/w").value();
    REQUIRE(step.entries.size() == 2);
    CHECK(step.entries.back().before.modified == -5);
    CHECK(step.summary.next_slot == 201);
}

TEST_CASE("a step follows its workspace, and names nothing outside its trees") {
    const undo::Step step = read(journal_of({"/other/a", "/w/a"}), "/moved").value();
    CHECK(step.entries.front().path == "/other/a");
    CHECK(step.entries.back().path == "/moved/a");
    CHECK(step.summary.trees == std::vector<std::string>{"/other", "/moved"});
    for (const char* path : {"/etc/passwd", "/w/../etc", "w/a"}) CHECK_FALSE(read(journal_of({path}), "/w"));
}

TEST_CASE("only the host's writable trees are recorded") {
    const BrokerPolicy policy{
        .private_folders = {"/tmp"}, .tops = {"/", "/tmp/w"}, .caches = {"/home/cache"}};
    for (const char* path : {"/home/f", "/tmp/w/f"}) CHECK(recording::is_recorded(path, policy));
    for (const char* path : {"/tmp/f", "/home/cache/f", "/dev/null"})
        CHECK_FALSE(recording::is_recorded(path, policy));
}

TEST_CASE("git's objects are known by their shape") {
    const std::string name(38, 'a');
    CHECK(undo::git_folder_of_object("/r/.git/objects/0f/" + name) == "/r/.git");
    CHECK(undo::git_folder_of_object(concat("/r.git/objects/pack/pack-00", name, ".idx")) == "/r.git");
    CHECK(undo::git_folder_of_object("/r/.git/lfs/objects/aa/aa/" + std::string(64, 'a')) == "/r/.git");
    for (const char* path :
         {"/r/.git/objects/info/alternates", "/r/src/objects/ab/main.c", "/r/.git/objects/pack/x"})
        CHECK(undo::git_folder_of_object(path).empty());
}

TEST_CASE("a diff is the shortest edit, with removed lines first") {
    CHECK(join(hunks_between("a\nb\nc\nd\n", "x\nb\nc\ny\nz\n"), " ") ==
          "@@ -1,4 +1,5 @@ -a +x  b  c -d +y +z");
}

TEST_CASE("sizes are rounded for people") {
    CHECK(undo::in_words(1536) == "1.5 KiB");
    CHECK(undo::in_words(uint64_t{5} << 30U) == "5 GiB");
}
