#include "forced_aligner/synthetic.hpp"
#include "support/counts.hpp"
#include "support/data.hpp"
#include "train_aligner/training.hpp"

namespace test {
namespace {

TEST_CASE("trainer: a steady step, from the loader to Adam, neither allocates nor waits" *
          doctest::test_suite("counts")) {
  const TemporaryFolder folder;
  aligner::write_synthetic_corpus(folder / "corpus");
  trainer::Arguments arguments{folder / "corpus/metadata.csv", {}, folder / ""};
  arguments.batch_seconds = 7;
  fasttts::SingleProcess<Space> world;
  trainer::Run run(where(), world, arguments);
  run.step();

  emulator::Recording recording;
  run.step();
  run.step();
  CHECK(recording.allocations == 0);
  CHECK(recording.host_waits == 0);
  MESSAGE("a step of the trainer is ", recording.launches.size() / 2, " launches");
  CHECK(ran(recording.launches.back(), "Adam"));
  fasttts::synchronize(where());
}

}  // namespace
}  // namespace test
