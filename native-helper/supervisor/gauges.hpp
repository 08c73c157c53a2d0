// Watches how full a run's private folders are, and how many processes it has. The kernel enforces both
// limits but tells nobody when one is hit, so they are sampled, and a brief peak can be missed.
#pragma once

#include "native-helper/supervisor/resources.hpp"

namespace cordon::helper {

class Gauges {
public:
    Gauges() = default;
    // Before the command starts. What is hit is reported on `channel`.
    Gauges(const control::Request& request, int channel, int proc);

    void watch_processes(ProcessLimit limit) { processes_ = limit; }

    // Does nothing if it has just been done, and no limit is drawing near.
    void sample();
    void sample_now();
    // Until the next sample is due.
    int patience_ms() const { return is_filling() ? 2 : 100; }

    uint64_t peak_private_bytes() const { return peak_bytes_; }
    // Root's processes are over their limit, from which the kernel exempts them.
    bool is_out_of_bounds() const { return is_out_of_bounds_; }

private:
    struct Folder {
        std::string path;
        Fd handle;
        uint64_t used_at_start = 0, used = 0;
        bool was_full = false;
    };

    bool is_filling() const { return last_sample_ - last_growth_ < 200; }
    void sample_folder(Folder& folder);
    void sample_processes();
    void report(std::string target, const char* limit, uint64_t value) const;

    int channel_ = -1;
    int proc_ = -1;
    std::vector<Folder> folders_;
    uint64_t peak_bytes_ = 0;
    int64_t last_sample_ = 0, last_growth_ = 0;

    ProcessLimit processes_;
    uint16_t machines_threads_at_start_ = 0;
    int64_t last_count_ = 0;
    bool is_out_of_bounds_ = false;
};

}  // namespace cordon::helper
