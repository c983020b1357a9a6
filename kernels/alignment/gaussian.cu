#include "alignment/gaussian_finish.cuh"
#include "alignment/gaussian_prepare.cuh"
#include "core/cublas.hpp"
#include "fasttts/core/detail/carver.hpp"
#include "simt/launch.cuh"

namespace fasttts::detail {
namespace {

using Matrices = DeviceView<float, 3>;

struct GaussianMemory {
  std::byte* cublas;
  Matrices frame_columns;
  Matrices token_columns;
  Matrices cells;  ///< The scores for the search, or their gradient
  std::byte* search = nullptr;
  Matrices grad_frame_columns;
  Matrices grad_token_columns;

  GaussianMemory(Carver& carver, Cuda where, const GaussianProblem<Device>& problem,
                 GaussianUse use, bool has_remainders = false) {
    const Ragged<Device>& ragged = problem.ragged;
    // Rows start on whole lines, which cuBLAS's fastest kernels need.
    const auto take = [&](std::int64_t height, std::int64_t columns) {
      const std::int64_t pitch = round_up(columns, 32);
      return Matrices(carver.take<float>(ragged.batch() * height * pitch),
                      {ragged.batch(), height, pitch})
          .sliced(2, 0, columns);
    };
    cublas = carver.take<std::byte>(Cublas::workspace_bytes);
    // The size of the workspace does not depend on TF32.
    const int most_rows = problem.depth() + remainder_rows(problem);
    const int rows = has_remainders ? most_rows : problem.depth();
    frame_columns = take(most_rows, ragged.frames()).sliced(1, 0, rows);
    token_columns = take(most_rows, ragged.tokens()).sliced(1, 0, rows);
    if (use != GaussianUse::scores) cells = take(ragged.frames(), ragged.tokens());
    if (use == GaussianUse::align)
      search = carver.take<std::byte>(search_workspace_bytes(where, ragged.shape));
    if (use == GaussianUse::backward) {
      grad_frame_columns = take(problem.depth(), ragged.frames());
      grad_token_columns = take(problem.depth(), ragged.tokens());
    }
  }
};

void prepare(const char* operation, Cuda where, const GaussianProblem<Device>& problem,
             const GaussianMemory& memory, Matrices cells, DeviceView<Status, 1> status) {
  const std::int64_t batch = problem.ragged.batch();
  const ColumnTiling frames(problem.ragged.frames(), rows_are_adjacent(problem.frames));
  const ColumnTiling tokens(problem.ragged.tokens(), rows_are_adjacent(problem.mean));
  const Tiling cell_tiling = Tiling::of(cells);
  const std::int64_t first_token_block = batch * frames.tiles_per_item;
  const std::int64_t first_cell_block = first_token_block + batch * tokens.tiles_per_item;
  const std::int64_t cell_blocks =
      problem.has_prior() || problem.has_noise() ? batch * cell_tiling.tiles_per_item() : 0;
  simt::launch(operation, where,
               {first_cell_block + cell_blocks, ColumnTiling::threads, ColumnTiling::shared_bytes},
               PrepareGaussians{problem, memory.frame_columns, memory.token_columns, cells, status,
                                frames, tokens, cell_tiling, static_cast<int>(first_token_block),
                                static_cast<int>(first_cell_block)});
}

void score(const char* operation, Cuda where, const Blas<Device>& blas,
           const GaussianProblem<Device>& problem, const GaussianMemory& memory, Matrices scores,
           DeviceView<Status, 1> status) {
  prepare(operation, where, problem, memory, scores, status);
  Cublas::of(blas).multiply(operation, where,
                            {memory.frame_columns.transposed(1, 2), memory.token_columns, scores,
                             problem.has_prior() || problem.has_noise()},
                            memory.cublas);
}

}  // namespace

std::int64_t gaussian_scratch_bytes(Cuda where, const GaussianProblem<Device>& problem,
                                    GaussianUse use) {
  Carver measure;
  [[maybe_unused]] const GaussianMemory dry_run(measure, where, problem, use);
  return measure.bytes();
}

void score_gaussians(Cuda where, const Blas<Device>& blas, const GaussianProblem<Device>& problem,
                     Matrices scores, DeviceView<Status, 1> status, std::byte* workspace) {
  const NvtxRange range("fasttts::gaussian_scores");
  Carver carver(workspace);
  const GaussianMemory memory(carver, where, problem, GaussianUse::scores,
                              Cublas::of(blas).allows_tf32());
  score("gaussian_scores", where, blas, problem, memory, scores, status);
}

void search_gaussians(Cuda where, const Blas<Device>& blas, const GaussianProblem<Device>& problem,
                      const Alignment<Device>& out, Ties ties, std::byte* workspace) {
  const NvtxRange range("fasttts::gaussian_align");
  Carver carver(workspace);
  const GaussianMemory memory(carver, where, problem, GaussianUse::align,
                              Cublas::of(blas).allows_tf32());
  score("gaussian_align", where, blas, problem, memory, memory.cells, {});
  search<float>(where, {memory.cells, problem.ragged, out, ties}, memory.search);
}

void gaussians_backward(Cuda where, const Blas<Device>& blas,
                        const GaussianProblem<Device>& problem, RealInput<3, Device> gradient,
                        const GaussianGradients<Device>& out, std::byte* workspace) {
  constexpr const char* operation = "gaussian_scores_backward";
  const NvtxRange range("fasttts::gaussian_scores_backward");
  Carver carver(workspace);
  const GaussianMemory memory(carver, where, problem, GaussianUse::backward);

  // The gradient is passed as the prior, because both need converting to float with zeros for their
  // padding.
  GaussianProblem<Device> masking = problem;
  masking.terms.prior = gradient;
  prepare(operation, where, masking, memory, memory.cells, {});

  const std::int64_t batch = problem.ragged.batch();
  const Tiling frames(problem.channels(), problem.ragged.frames(), false);
  const Tiling tokens(problem.channels(), problem.ragged.tokens(), false);
  std::int64_t frame_blocks = 0;
  std::int64_t token_blocks = 0;
  if (out.frames.data() != nullptr) {
    Cublas::of(blas).multiply(
        operation, where,
        {memory.token_columns, memory.cells.transposed(1, 2), memory.grad_frame_columns},
        memory.cublas);
    frame_blocks = batch * frames.tiles_per_item();
  }
  if (out.mean.data() != nullptr || out.log_std.data() != nullptr) {
    Cublas::of(blas).multiply(operation, where,
                              {memory.frame_columns, memory.cells, memory.grad_token_columns},
                              memory.cublas);
    token_blocks = batch * tokens.tiles_per_item();
  }
  if (frame_blocks + token_blocks == 0) return;
  simt::launch(
      operation, where, {frame_blocks + token_blocks, Tiling::threads},
      FinishGaussianGradients{problem, memory.grad_frame_columns, memory.grad_token_columns, out,
                              frames, tokens, static_cast<int>(frame_blocks)});
}

}  // namespace fasttts::detail
