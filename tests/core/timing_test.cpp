#include <fasttts/timing.hpp>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/backend.hpp"
#include "support/data.hpp"

namespace test {
namespace {

using fasttts::Phase;

TEST_CASE("timer: laps add up by phase, and the trace keeps the last of them") {
  fasttts::StepTimer timer(4);
  timer.lap(Phase::other);
  timer.end_step(100);
  timer.restart();
  CHECK(timer.times().audio_seconds_per_second() == 0);
  for (int step = 0; step < 3; ++step) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    timer.lap(Phase::data);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    timer.lap(Phase::all_reduce);
    timer.end_step(5);
  }
  timer.lap(Phase::compute);

  const fasttts::StepTimes times = timer.times();
  CHECK(times.steps == 3);
  CHECK(times.data_seconds >= 0.006);
  CHECK(times.all_reduce_seconds >= 0.003);
  CHECK(times.compute_seconds + times.other_seconds == 0);
  CHECK(times.audio_seconds_per_second() == 15 / (times.data_seconds + times.all_reduce_seconds));

  const TemporaryFolder folder;
  timer.write_chrome_trace(folder / "trace.json", 7);
  const auto events = nlohmann::json::parse(std::ifstream(folder / "trace.json"))["traceEvents"];
  std::string seen;
  for (const auto& event : events)
    seen += event["name"].get<std::string>() + event["args"]["step"].dump() + " ";
  CHECK(seen == "all-reduce1 data2 all-reduce2 compute3 ");
  CHECK(events[1]["pid"] == 7);
  CHECK(events[1]["dur"] >= 2000);
  CHECK(events[2]["ts"] == events[1]["ts"].get<std::int64_t>() + events[1]["dur"].get<int>());
  CHECK_ERROR(timer.write_chrome_trace(folder / "absent/trace.json"), "cannot write");
  CHECK_ERROR(fasttts::StepTimer{0}, "traced_laps is 0");
}

}  // namespace
}  // namespace test
