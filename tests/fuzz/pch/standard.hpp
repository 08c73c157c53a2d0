// Reading these anew would be half the work of compiling each file.
#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>
