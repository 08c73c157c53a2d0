// A home folder with a project in it, removed afterwards.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/policy/policy.hpp"
#include "tests/unit/catch.hpp"

struct Scratch {
    std::string home = (std::filesystem::canonical(std::filesystem::temp_directory_path()) / "cordon-XXXXXX");
    cordon::UserContext caller;

    Scratch() {
        REQUIRE(::mkdtemp(home.data()) != nullptr);
        std::filesystem::create_directories(at("work/sub"));
        caller = {at("work"), home, {{"PATH", at("bin")}}};
    }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() {
        std::error_code ignored;
        std::filesystem::remove_all(home, ignored);
    }

    std::string at(const std::string& name) const { return home + "/" + name; }

    // Executable, so that it can stand for a program.
    void put(const std::string& name, const std::string& content = "") const {
        std::filesystem::create_directories(std::filesystem::path(at(name)).parent_path());
        std::ofstream(at(name)) << content;
        std::filesystem::permissions(at(name), std::filesystem::perms::owner_all);
    }

    void link(const std::string& name, const std::string& target) const {
        std::filesystem::create_symlink(at(target), at(name));
    }

    cordon::PolicySpec load(const std::string& path,
                            cordon::Format format = cordon::Format::by_content) const {
        cordon::PolicyFiles files;
        return cordon::load_policy(path, format, caller, files);
    }
};
