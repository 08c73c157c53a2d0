#include "native-helper/supervisor/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <cstdlib>

namespace cordon::helper {

Result<Terminal> open_terminal(const control::Request& request) {
    constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    Terminal terminal;
    terminal.master.reset(::open("/dev/ptmx", flags));
    if (!terminal.master || ::unlockpt(terminal.master.get()) != 0) return os_error("cannot make a terminal");
    terminal.slave.reset(::ioctl(terminal.master.get(), TIOCGPTPEER, flags));

    termios modes{};
    winsize size{};
    // So that erasing takes back a whole character.
    ::tcgetattr(terminal.slave.get(), &modes);
    modes.c_iflag |= IUTF8;
    request.terminal_modes.copy(reinterpret_cast<char*>(&modes), sizeof modes);
    request.terminal_size.copy(reinterpret_cast<char*>(&size), sizeof size);
    const int slave = terminal.slave.get();
    if (slave < 0 || ::ioctl(slave, TIOCSWINSZ, &size) != 0 || ::ioctl(slave, TIOCSCTTY, 0) != 0 ||
        ::tcsetattr(slave, TCSANOW, &modes) != 0) {
        return os_error("cannot set up the terminal");
    }
    return terminal;
}

}  // namespace cordon::helper
