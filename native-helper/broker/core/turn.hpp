// Once a run has a crew, all of its broker's state belongs to whichever thread has the turn. The reaper's own
// thread has it except while it sleeps. Until then, nothing here has any effect.
#pragma once

namespace cordon::helper::broker {

// The caller then has the turn.
void begin_taking_turns();
bool takes_turns();

class Turn {
public:
    Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();
};

// For a thread that has the turn, to let others have it meanwhile.
class Pause {
public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();
};

// A Pause for making a name that has been authorized and announced. Until every errand is over, the brokers'
// lock is not released, and neither a ruling nor the recorder looks at the disk.
class Errand {
public:
    Errand();
    Errand(const Errand&) = delete;
    Errand& operator=(const Errand&) = delete;
    ~Errand();
};

// It keeps the turn, so none begins.
void await_errands();

}  // namespace cordon::helper::broker
