// Several ranks, on Gloo and on NCCL.
#include <thread>

#include "gradients/model.hpp"

namespace test {
namespace {

using fasttts::Transport;
using namespace std::chrono_literals;

bool says(const std::string& report, const std::string& text) {
  return report.find(text) != std::string::npos;
}

/// Takes a step that must fail. Returns the error, once the gradients have been found unusable.
std::string failure_of(Model& model, Communicator& world, std::int64_t step = 0) {
  const std::string error = error_of([&] {
    model.step(step);
    world.synchronize();
  });
  const Model::Floats gradients = model.gradients();
  if (!std::all_of(gradients.begin(), gradients.end(), [](float x) { return std::isnan(x); }))
    return "the gradients look good";
  return error_of([&] { model.step(); }) == error ? error
                                                  : "a later step did not fail in the same way";
}

TEST_CASE("ranks: the weighted mean is the joined batch's gradient, bit for bit the same on each") {
  for (const int size : {1, 2, 3, 4}) {
    for (const auto& [transport, tolerance] : {std::pair{Transport::float32, 2e-7},
                                               {Transport::float16, 1e-3},
                                               {Transport::bfloat16, 8e-3}}) {
      CAPTURE(size);
      const Transport chosen = transport;
      Model::check(World{size}.run([chosen](Where where, Communicator& world) {
        Model model(where, world, chosen);
        for (int step = 0; step < 2; ++step) model.step(step);
        return model.report();
      }),
                   tolerance);
    }
  }
}

TEST_CASE("ranks: two reducers share a communicator, and only the armed one sends") {
  const auto reports = World{2}.run([](Where where, Communicator& world) {
    Model generator(where, world, Transport::float16);
    Model discriminator(where, world);
    generator.step();
    const std::int64_t early = discriminator.reducer.statistics().bytes_sent;
    discriminator.step();
    const std::int64_t size = generator.reducer.gradients().size();
    const bool counts = early == 0 && generator.reducer.statistics().bytes_sent == 2 * size &&
                        discriminator.reducer.statistics().bytes_sent == 4 * size;
    return counts ? discriminator.report() : "the wrong bytes were sent";
  });
  Model::check(reports, 2e-7);
}

TEST_CASE("ranks: two reducers around one backward pass, which reaches them in either order") {
  const auto reports = World{2}.run([](Where where, Communicator& world) {
    Model first(where, world);
    Model second(where, world);
    first.begin();
    second.begin();
    (world.rank() == 0 ? first : second).backward();
    (world.rank() == 0 ? second : first).backward();
    first.reducer.finish(where);
    second.reducer.finish(where);
    return first.report() == second.report() ? first.report() : "the two differ";
  });
  Model::check(reports, 2e-7);
}

TEST_CASE("ranks: a bucket goes as soon as it and those before it are ready") {
  for (const std::string& report : World{2}.run([](Where where, Communicator&world) {
         fasttts::GradientReducer<Space> reducer(where, world, {8, 8, 8, 8},
                                                 {Transport::float32, 64, 32});
         reducer.begin(where);
         std::string sent;
         for (const int index : {2, 3, 0, 1}) {
           reducer.ready(where, index);
           sent += std::to_string(reducer.statistics().bytes_sent) + " ";
         }
         reducer.finish(where);
         return sent;
       })) {
    CHECK(report == "0 32 32 128 ");
  }
}

TEST_CASE("ranks: parameters are broadcast, and scalars summed") {
  for (const std::string& report : World{3}.run([](Where where, Communicator&world) {
         Model model(where, world);
         std::array<float, 2> values{5.0F + world.rank(), 1.0F + world.rank()};
         const fasttts::HostView<float, 1> host(values.data(), {2});
         fasttts::Array<float, 1, Space> memory({2});
         fasttts::copy(where, host, memory.view());
         model.reducer.broadcast(where, {memory.view().sliced(0, 0, 1)});
         model.reducer.sum(where, memory.view().sliced(0, 1, 2));
         fasttts::copy(where, memory.view(), host);
         fasttts::synchronize(where);
         return std::to_string(static_cast<int>(10 * values[0] + values[1]));
       })) {
    CHECK(report == "56");
  }
}

TEST_CASE("ranks: one with another model is an error on all") {
  for (
      const std::string& report : World{3}.run([](Where where, Communicator&world) {
        const fasttts::GradientReducer<Space> reducer(where, world, {8, world.rank() == 1 ? 9 : 8});
        return "it was made";
      })) {
    CHECK_MESSAGE(says(report, "one has another model"), report);
  }
}

TEST_CASE("ranks: being out of step is an error on all") {
  for (const bool by_number : {false, true}) {
    for (const std::string& report : World{3, 3s}.run([by_number](Where where, Communicator&world) {
           Model first(where, world);
           Model second(where, world);
           first.step();
           world.synchronize();
           return by_number ? failure_of(first, world, world.rank() / 2)
                            : failure_of(world.rank() == 1 ? first : second, world);
         })) {
      // A rank that learns it first hangs up, which may be all that another sees.
      CHECK_MESSAGE((says(report, "out of step") || says(report, "a peer has died")), report);
    }
  }
}

TEST_CASE("ranks: a peer that dies or stalls in mid-pass is an error on the others") {
  for (const bool dies : {true, false}) {
    const auto reports = World{3, 1s}.run([dies](Where where, Communicator& world) -> std::string {
      Model model(where, world);
      model.step();
      world.synchronize();
      const auto start = std::chrono::steady_clock::now();
      if (world.rank() != 1) {
        const std::string error = failure_of(model, world);
        return std::chrono::steady_clock::now() - start < 2900ms ? error : "it took too long";
      }
      model.reducer.begin(where);
      world.synchronize();
      if (!dies) std::this_thread::sleep_for(3s);
      return die();
    });
    for (std::size_t rank = 0; rank < reports.size(); rank += 2)
      CHECK_MESSAGE(says(reports[rank], "a peer has died, or stalled"), reports[rank]);
  }
}

#ifndef FASTTTS_TEST_CUDA
TEST_CASE("ranks: sizes that differ are an error, where Gloo alone would abort") {
  for (const std::string& report : World{2}.run([](Where where, Communicator&world) {
         fasttts::Array<float, 1, Space> values({100 + 900 * world.rank()});
         world.sum(where, values.view(), 0);
         world.wait(where);
         return "it was summed";
       })) {
    CHECK_MESSAGE((says(report, "different calls") || says(report, "a peer has died")), report);
  }
}
#endif

}  // namespace
}  // namespace test
