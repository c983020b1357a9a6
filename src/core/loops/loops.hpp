// The shared loops, which run an operation's functor over its tensors. operands.hpp says what they
// supply, and docs/development.md has a worked example.
//
// A file that includes this one is compiled twice: for the CPU, and with FASTTTS_LOOPS_ON_CUDA for
// the GPU. Each back end defines `Where`, `Real`, FASTTTS_FORMULA and `run_jobs`.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/loops/plan.hpp"
#include "fasttts/core/workspace.hpp"

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "core/loops/cuda.cuh"
#else
#include "core/loops/cpu.hpp"
#endif

namespace fasttts::detail::loops {

using Space = SpaceOf<Where>;

/// It is a template because one program may hold both back ends.
template <class Place>
struct CallOn {
  const char* operation;  ///< The public function's name, for errors and profilers.
  Place where;
  Workspace<SpaceOf<Place>> workspace = {};
};
using Call = CallOn<Where>;

/// Runs jobs that add up partial sums. It is the same for every functor, so is compiled once.
void run_sums(const char* operation, Where where, const JobList<SumJob>& jobs);

enum class Pass { forward, backward };

/// One pass of a functor, as a function of a row.
template <class Functor, Pass pass>
struct RowFunction {
  static constexpr bool is_row_wise = Functor::is_row_wise;
  static constexpr bool has_vector_kernel = Functor::has_vector_kernel;
  static constexpr bool has_vector_sums = pass == Pass::backward || Functor::has_forward_sums;
  static constexpr int extra_registers = Functor::extra_registers;

  Functor functor;

  template <class... Arguments>
  FASTTTS_FORMULA auto apply(Arguments&... arguments) const {
    if constexpr (pass == Pass::forward) {
      return functor.forward(arguments...);
    } else {
      return functor.backward(arguments...);
    }
  }

  template <class Row>
  FASTTTS_FORMULA void operator()(Row& row) const {
    if constexpr (is_row_wise) {
      apply(row);
    } else {
      write(row, std::make_index_sequence<Functor::dropout_count>());
    }
  }

  template <class Row, std::size_t... k>
  FASTTTS_FORMULA void write(Row& row, std::index_sequence<k...> /*dropouts*/) const {
    row.write([this](const auto&... inputs) { return this->apply(inputs...); },
              functor.dropouts[k]...);
  }
};

/// Collects jobs, and calls `run(list)` for each list that is full and for the last.
template <class List, class Run>
class JobQueue {
 public:
  explicit JobQueue(Run run) : run_(run) {}

  template <class AnyJob>
  void add(const AnyJob& job) {
    if (job.partition.tasks() > 0) list_.jobs[list_.count++] = job;
    if (list_.count == List::capacity) flush();
  }

  void flush() {
    if (list_.count > 0) run_(list_);
    list_.count = 0;
  }

 private:
  Run run_;
  List list_;
};

/// The functions below take one `Operands`, or a container of them. A container takes one launch
/// for each `JobList`, which holds 30 passes of two inputs and an output.
template <class Container>
const Container& as_container(const Container& container) {
  return container;
}

template <int inputs_count, int outputs_count>
auto as_container(const Operands<inputs_count, outputs_count, Space>& operands) {
  return std::array{operands};
}

/// The most passes that `Tensors` may hold. A launch's argument has no room to spare for an array.
template <class Tensors>
inline constexpr int most_passes = 1024;

template <class AnyOperands, std::size_t count>
inline constexpr int most_passes<std::array<AnyOperands, count>> = count;

template <class Functor>
bool drops_elements([[maybe_unused]] const Functor& functor) {
  if constexpr (Functor::dropout_count > 0) {
    for (const Dropout& dropout : functor.dropouts) {
      if (dropout.is_on()) return true;
    }
  }
  return false;
}

/// It is zero unless an output is the sum of several segments.
template <class Functor, class Tensors>
std::int64_t workspace_bytes(const char* operation, const Tensors& tensors) {
  Carver measure;
  for (const auto& operands : as_container(tensors))
    plan_of(Check(operation), operands, Functor::is_row_wise, measure);
  return measure.bytes();
}

template <Pass pass, class Functor, class Tensors>
void run(const Call& call, const Functor& functor, const Tensors& tensors) {
  const Check check(call.operation);
  const std::int64_t bytes = workspace_bytes<Functor>(call.operation, tensors);
  check.workspace(call.workspace, bytes);

  const auto& container = as_container(tensors);
  const auto for_each_plan = [&](auto use) {
    Carver carver(call.workspace.data());
    for (const auto& operands : container)
      use(plan_of(check, operands, Functor::is_row_wise, carver, drops_elements(functor)));
  };

  using AnyJob = decltype(plan_of(check, *container.begin(), false, std::declval<Carver&>()).job);
  constexpr int passes = most_passes<std::decay_t<decltype(container)>>;
  static_assert(passes == 1 || Functor::dropout_count == 0, "a list would share one dropout mask");
  const auto run_list = [&](const auto& list) {
    run_jobs(call.operation, call.where, RowFunction<Functor, pass>{functor}, list);
  };
  JobQueue<JobList<AnyJob, passes>, decltype(run_list)> jobs(run_list);
  for_each_plan([&](const auto& plan) { jobs.add(plan.job); });
  jobs.flush();

  const auto add_up = [&](const auto& list) { run_sums(call.operation, call.where, list); };
  JobQueue<JobList<SumJob>, decltype(add_up)> sums(add_up);
  for_each_plan([&](const auto& plan) {
    for (const auto& sum : plan.sums) {
      if (sum) sums.add(*sum);
    }
  });
  sums.flush();
}

template <class Functor, class Tensors>
void forward(const Call& call, const Functor& functor, const Tensors& tensors) {
  run<Pass::forward>(call, functor, tensors);
}

template <class Functor, class Tensors>
void backward(const Call& call, const Functor& functor, const Tensors& tensors) {
  run<Pass::backward>(call, functor, tensors);
}

}  // namespace fasttts::detail::loops
