#include "orchestrator/support/async.hpp"
