#include "native-helper/broker/core/one_cpu.hpp"

namespace cordon::helper::broker {

OnOurCpu::OnOurCpu(const CallingThread& caller) {
    const pid_t thread = caller.thread();
    // Other threads may ask how many CPUs their first one has, to size a pool.
    if (caller.leads_other_threads()) return;
    const int cpu = ::sched_getcpu();
    if (cpu < 0 || ::sched_getaffinity(thread, sizeof before_, &before_) != 0 || !CPU_ISSET(cpu, &before_)) {
        return;
    }
    CPU_SET(cpu, &ours_);
    if (::sched_setaffinity(thread, sizeof ours_, &ours_) == 0) thread_ = thread;
}

OnOurCpu::~OnOurCpu() {
    cpu_set_t now{};
    // Unless another process has changed it meanwhile.
    if (holds() && ::sched_getaffinity(thread_, sizeof now, &now) == 0 && CPU_EQUAL(&now, &ours_)) {
        ::sched_setaffinity(thread_, sizeof before_, &before_);
    }
}

}  // namespace cordon::helper::broker
