#include "proto/rules/git/index.hpp"

#include "proto/base/text.hpp"
#include "proto/rules/git/config.hpp"

namespace cordon {
namespace {

constexpr size_t header_size = 12;
constexpr size_t stat_size = 40;
constexpr uint32_t length_mask = 0xfff;
constexpr uint32_t has_more_flags = 0x4000;

bool is_within_sorted(std::string_view path, std::span<const std::string> sorted) {
    for (; !std::ranges::binary_search(sorted, path, std::less()); path = path.substr(0, path.rfind('/'))) {
        if (!contains(path, '/')) return false;
    }
    return true;
}

// It accepts only what git reads in one way, with threads or without.
class IndexReader {
public:
    IndexReader(std::string_view text, size_t name_size)
        : text_(text.substr(0, text.size() - name_size)), name_size_(name_size), version_(number_at(4, 4)) {}

    Status check() {
        const Error malformed = error("it is not a well-formed git index");
        for (uint32_t left = number_at(8, 4); left > 0; --left) {
            if (!read_entry()) return malformed;
            if (!stays_in_work_tree(path_))
                return error("git would write ", quote(path_), " at your next checkout");
        }
        return read_extensions() ? Status() : malformed;
    }

    std::string staged() {
        constexpr size_t mode_at = 24;
        std::string all = "DIRC";
        for (uint32_t left = number_at(8, 4); left > 0; --left) {
            const size_t start = at_;
            if (!read_entry()) return {};
            const bool has_more = (number_at(start + stat_size + name_size_, 2) & has_more_flags) != 0;
            all += concat(text_.substr(start + mode_at, 4),
                          text_.substr(start + stat_size, name_size_ + (has_more ? 4 : 2)), path_, '\0');
        }
        return read_extensions() ? concat(all, shared_part_) : "";
    }

    std::vector<StagedFile> files(std::span<const std::string> wanted) {
        constexpr uint32_t stage_mask = 0x3000;
        constexpr uint32_t skips_work_tree = 0x4000;
        std::vector<StagedFile> found;
        for (uint32_t left = number_at(8, 4); left > 0; --left) {
            const size_t start = at_;
            if (!read_entry()) return {};
            const auto field = [&](size_t index) { return number_at(start + 4 * index, 4); };
            const uint32_t flags = number_at(start + stat_size + name_size_, 2);
            const uint32_t more =
                (flags & has_more_flags) != 0 ? number_at(start + stat_size + name_size_ + 2, 2) : 0;
            const bool is_link = (field(6) & 0170000U) == 0120000U;
            if ((!is_link && (field(6) & 0170000U) != 0100000U) || (flags & stage_mask) != 0 ||
                (more & skips_work_tree) != 0 || !is_within_sorted(path_, wanted))
                continue;
            found.push_back({path_, std::string(text_.substr(start + stat_size, name_size_)),
                             (field(6) & 0100U) != 0, is_link, field(0), field(2), field(5), field(7),
                             field(8), field(9)});
        }
        return found;
    }

private:
    uint32_t number_at(size_t at, size_t size) const {
        uint32_t number = 0;
        for (const char byte : text_.substr(std::min(at, text_.size()), size)) {
            number = (number << 8U) | static_cast<uint8_t>(byte);
        }
        return number;
    }

    // Version 4 says how much of the path before is to be dropped.
    bool shorten_path() {
        size_t dropped = 0;
        for (bool is_first = true;; is_first = false) {
            if (at_ >= text_.size() || dropped > path_.size()) return false;
            const uint32_t byte = number_at(at_++, 1);
            dropped = ((is_first ? 0 : dropped + 1) << 7U) + (byte & 0x7fU);
            if (byte < 0x80) break;
        }
        if (dropped > path_.size()) return false;
        path_.resize(path_.size() - dropped);
        return true;
    }

    bool read_entry() {
        const size_t start = at_;
        const uint32_t flags = number_at(start + stat_size + name_size_, 2);
        at_ += stat_size + name_size_ + ((flags & has_more_flags) != 0 ? 4 : 2);
        if (version_ != 4) path_.clear();
        if (version_ == 4 && !shorten_path()) return false;
        fresh_starts_.push_back(path_.empty() ? static_cast<uint32_t>(start) : 0);

        const size_t end = text_.find('\0', at_);
        if (end == std::string_view::npos) return false;
        path_ += text_.substr(at_, end - at_);
        at_ = version_ == 4 ? end + 1 : start + ((end - start + 8) & ~size_t{7});
        return (flags & length_mask) == std::min<size_t>(path_.size(), length_mask) && at_ <= text_.size();
    }

    // Each thread starts at an offset from this table, which could hide other entries.
    bool lists_true_offsets(size_t start, size_t size) const {
        size_t entry = 0;
        for (size_t at = start + 4; at + 8 <= start + size; at += 8) {
            if (entry >= fresh_starts_.size() || fresh_starts_[entry] == 0 ||
                fresh_starts_[entry] != number_at(at, 4))
                return false;
            entry += number_at(at + 4, 4);
        }
        return entry == fresh_starts_.size();
    }

    bool read_extensions() {
        // git looks for this one from the end, and then finds the others where it says.
        const size_t last_size = 12 + name_size_;
        const size_t last = text_.size() - std::min(last_size, text_.size());
        if (text_.substr(last).starts_with("EOIE") && number_at(last + 4, 4) == last_size - 8 &&
            number_at(last + 8, 4) != at_)
            return false;
        while (at_ + 8 <= text_.size()) {
            const size_t size = number_at(at_ + 4, 4);
            if (size > text_.size() - at_ - 8) return false;
            if (text_.substr(at_, 4) == "IEOT" && !lists_true_offsets(at_ + 8, size)) return false;
            if (text_.substr(at_, 4) == "link") shared_part_ = text_.substr(at_ + 8, size);
            at_ += 8 + size;
        }
        return at_ == text_.size();
    }

    std::string_view text_;  // without the checksum
    size_t name_size_;
    uint32_t version_;
    size_t at_ = header_size;
    std::string path_;
    std::string_view shared_part_;        // of a split index
    std::vector<uint32_t> fresh_starts_;  // of each entry; 0 if it depends on the one before
};

}  // namespace

bool stays_in_work_tree(std::string_view path) {
    if (path.starts_with('/')) return false;
    for (size_t at = 0; at < path.size();) {
        const std::string_view name = path.substr(at, path.find('/', at) - at);
        if (name == ".." || (name.size() == 4 && name.front() == '.' && ascii_lower(name) == ".git"))
            return false;
        at += name.size() + 1;
    }
    return true;
}

size_t object_name_size(std::string_view settings) {
    size_t size = 20;
    for (const GitSetting& each : parse_git_config(settings).settings) {
        if (each.is("extensions", "objectformat") && !each.subsection)
            size = each.value == "sha256" ? sha256_name_size : 20;
    }
    return size;
}

std::string staged_in_git_index(std::string_view text) {
    for (const size_t name_size : {size_t{20}, sha256_name_size}) {
        if (!text.starts_with("DIRC") || text.size() < header_size + name_size) break;
        if (std::string staged = IndexReader(text, name_size).staged(); !staged.empty()) return staged;
    }
    return {};
}

std::vector<StagedFile> files_in_git_index(std::string_view text, size_t name_size,
                                           std::span<const std::string> wanted) {
    if (!text.starts_with("DIRC") || text.size() < header_size + name_size) return {};
    return IndexReader(text, name_size).files(wanted);
}

Status check_git_index(std::string_view text, size_t name_size) {
    if (!text.starts_with("DIRC") || text.size() < header_size + name_size) return {};
    return IndexReader(text, name_size).check();
}

}  // namespace cordon
