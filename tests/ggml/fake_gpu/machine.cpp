// Sets the fake driver up for other people's programs, which can be told things only through variables.
#include "fake_driver/machine.hpp"

#include <cstdlib>

extern "C" kiln::fake::Machine* fake_machine();

namespace {

bool set_up() {
  kiln::fake::Machine& machine = *fake_machine();
  machine.gpus.front().memory = std::size_t{16} << 30;
  if (std::getenv("FAKE_INTEGRATED") != nullptr) {
    machine.gpus.front().integrated = true;
    machine.gpus.front().memory = std::size_t{1} << 46;  // more than any host has
  }
  if (const char* second = std::getenv("FAKE_SECOND_GPU")) {
    machine.gpus.push_back(machine.gpus.front());
    machine.has_peer_access = second == std::string("peer");
  }
  machine.has_memory = std::getenv("FAKE_HAS_MEMORY") != nullptr;
  if (const char* count = std::getenv("FAKE_LAUNCHES_UNTIL_FAULT"))
    machine.launches_until_fault = std::strtoul(count, nullptr, 10);
  return true;
}

[[maybe_unused]] const bool is_set_up = set_up();

}  // namespace
