#include "emulator/fiber.hpp"

#include <boost/context/protected_fixedsize_stack.hpp>
#include <utility>

// AddressSanitizer must be told of every change of stack. These are null when it is not linked.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** save, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** bottom, size_t* size);
}

namespace emulator {
namespace {

constexpr std::size_t stack_bytes = std::size_t{256} * 1024;

void start_switch(void** fake_stack, const void* bottom, std::size_t size) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(fake_stack, bottom, size);
}

void finish_switch(void* fake_stack, const void** bottom, std::size_t* size) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(fake_stack, bottom, size);
}

}  // namespace

Fiber::Fiber(std::function<void()> body) : body_(std::move(body)) {
  boost::context::protected_fixedsize_stack allocator(stack_bytes);
  const boost::context::stack_context stack = allocator.allocate();
  own_stack_ = {static_cast<const char*>(stack.sp) - stack.size, stack.size};
  self_ = {std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack), allocator,
           [this](boost::context::fiber&& caller) -> boost::context::fiber {
             finish_switch(nullptr, &caller_stack_.bottom, &caller_stack_.size);
             caller_ = std::move(caller);
             for (;;) body_();
           }};
}

void Fiber::resume() {
  void* fake_stack = nullptr;
  start_switch(&fake_stack, own_stack_.bottom, own_stack_.size);
  self_ = std::move(self_).resume();
  finish_switch(fake_stack, nullptr, nullptr);
}

void Fiber::suspend() {
  void* fake_stack = nullptr;
  start_switch(&fake_stack, caller_stack_.bottom, caller_stack_.size);
  caller_ = std::move(caller_).resume();
  finish_switch(fake_stack, &caller_stack_.bottom, &caller_stack_.size);
}

}  // namespace emulator
