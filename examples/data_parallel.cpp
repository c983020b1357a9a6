// Fits a line on several CPU ranks whose batches differ in size. It starts the ranks itself, unless
// torchrun, mpirun or srun has:
//
//     data_parallel --ranks 4
//     mpirun -n 4 data_parallel --folder /shared/job-17
#include <CLI/CLI.hpp>
#include <Eigen/Core>
#include <cstdio>
#include <fasttts/gradients.hpp>
#include <fasttts/gradients/gloo.hpp>

#include "common/ranks.hpp"

namespace {

void train(const fasttts::Rendezvous& rendezvous) {
  constexpr int channels = 80;
  const fasttts::Cpu where{1};
  const auto world = fasttts::gloo_communicator(rendezvous);
  fasttts::GradientReducer<fasttts::Host> reducer(where, *world, {channels});
  const fasttts::Gradients<fasttts::Host> all{reducer.gradients()};
  fasttts::Array<std::byte, 1, fasttts::Host> workspace(
      {fasttts::clip_gradients_workspace_bytes(where, all)});

  std::srand(1 + world->rank());
  Eigen::VectorXf weights = Eigen::VectorXf::Random(channels);
  reducer.broadcast(where, {fasttts::HostView<float, 1>(weights.data(), {channels})});
  for (int step = 0; step <= 100; ++step) {
    const int frames = 100 + std::rand() % 400;
    const Eigen::MatrixXf batch = Eigen::MatrixXf::Random(frames, channels);
    const Eigen::VectorXf errors = batch * weights - batch.rowwise().sum();

    reducer.begin(where, static_cast<float>(frames), step);
    Eigen::Map<Eigen::VectorXf> gradient(reducer.gradient(0).data(), channels);
    gradient = 2 * batch.transpose() * errors / frames;
    reducer.ready(where, 0);
    reducer.finish(where);
    fasttts::clip_gradients(where, all, {}, workspace.view(), {{}, /*max_norm=*/1});
    weights -= 0.5F * gradient;

    if (step % 20 != 0) continue;
    float totals[] = {errors.squaredNorm(), static_cast<float>(frames)};
    reducer.sum(where, {totals, {2}});
    if (world->rank() == 0)
      std::printf("step %d on %d ranks: loss %.6f\n", step, world->size(), totals[0] / totals[1]);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  int ranks = 0;
  std::string folder;
  CLI::App app("Fits a line on several CPU ranks.");
  app.add_option("--ranks", ranks, "How many to start on this machine")->check(CLI::Range(1, 256));
  app.add_option("--folder", folder, "Where a launcher's ranks meet")
      ->type_name("DIR")
      ->excludes("--ranks");
  CLI11_PARSE(app, argc, argv);
  return ranks > 0 ? example::run_local_ranks(ranks, train)
                   : example::run_rank({fasttts::Ranks::from_environment(), folder}, train);
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
