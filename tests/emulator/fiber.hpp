#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>

namespace emulator {

/// A stack of its own, on which `body` runs again and again. It is never destroyed.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body);

  /// Runs the fiber until it suspends.
  void resume();

  /// Called on the fiber: returns to whoever resumed it.
  void suspend();

 private:
  struct Stack {
    const void* bottom = nullptr;
    std::size_t size = 0;
  };

  std::function<void()> body_;
  boost::context::fiber self_;
  boost::context::fiber caller_;
  Stack own_stack_;
  Stack caller_stack_;
};

}  // namespace emulator
