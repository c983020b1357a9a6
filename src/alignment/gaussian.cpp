// Gaussian scores on the CPU. The tokens' columns stay in the L2 cache while each block of frames
// is multiplied by them, and each block of scores goes to the output, or straight into the search.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/gaussian.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>

#include "alignment/gaussian_columns-inl.hpp"
#include "alignment/gaussian_scratch.hpp"
#include "alignment/search_rows-inl.hpp"
#include "core/product-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/core/detail/random.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// The Box-Muller transform, for the tokens from `token`.
HWY_INLINE Vector normal_noise(WordPair key, int frame, int token) {
  HWY_ALIGN float radii[lanes];
  HWY_ALIGN float turns[lanes];
#pragma GCC unroll 1  // Left as a loop, it is vectorised.
  for (int lane = 0; lane < lanes; ++lane) {
    const WordPair words = threefry(
        key, {static_cast<std::uint32_t>(token + lane), static_cast<std::uint32_t>(frame)});
    radii[lane] = unit_interval(words.first);
    turns[lane] = unit_interval(words.second);
  }
  const Vector radius = hn::Sqrt(hn::Mul(hn::Log(floats, load_floats(radii)), splat(-2)));
  return hn::Mul(radius,
                 hn::Cos(floats, hn::Mul(load_floats(turns), splat(static_cast<float>(2 * pi)))));
}

class Scorer {
 public:
  Scorer(const GaussianProblem<Host>& problem, std::int64_t item, Band size,
         const ScoreScratch& scratch)
      : problem_(problem), item_(item), size_(size), scratch_(scratch) {
    for (int token = 0; token < size.tokens; token += panel_width) {
      token_columns(problem, item, token, size.tokens,
                    {panel(token), {problem.depth(), panel_width}});
    }
  }

  /// Leaves `block_rows` frames from `frame` in the scratch, for at least the tokens [begin, end).
  void score(int frame, int begin, int end) const {
    const Matrix frames(scratch_.frames, {problem_.depth(), lanes});
    frame_columns(problem_, item_, frame, size_.frames, frames);
    begin = round_down(begin, panel_width);
    for (int token = begin; token < end; token += panel_width) {
      multiply_block(frames.transposed(0, 1), panel(token), problem_.depth(),
                     scratch_.scores.sliced(1, token, end));
    }
    const int rows = std::min(block_rows, size_.frames - frame);
    if (problem_.has_prior()) add_prior(frame, rows, begin, end);
    if (problem_.has_noise()) add_noise(frame, rows, begin, end);
  }

 private:
  float* panel(int token) const { return scratch_.tokens + std::int64_t{token} * problem_.depth(); }

  void add_prior(int frame, int rows, int begin, int end) const {
    convert(problem_.terms.prior[item_].sliced(0, frame, frame + rows).sliced(1, begin, end),
            scratch_.prior.sliced(1, begin, end));
    for (int row = 0; row < rows; ++row) {
      for (int token = begin; token < end; token += lanes) {
        float* cells = scratch_.scores.address(row, token);
        store_floats(hn::Add(load_floats(cells), load_floats(scratch_.prior.address(row, token))),
                     cells);
      }
    }
  }

  void add_noise(int frame, int rows, int begin, int end) const {
    const ScoreTerms<Host>& terms = problem_.terms;
    const float scale =
        terms.noise_scale.visit([](auto view) { return static_cast<float>(view(0)); });
    const WordPair key =
        terms.noise_seed.visit([this](auto view) { return item_key(view(0), item_); });
    for (int row = 0; row < rows; ++row) {
      for (int token = begin; token < end; token += lanes) {
        float* cells = scratch_.scores.address(row, token);
        store_floats(
            hn::MulAdd(normal_noise(key, frame + row, token), splat(scale), load_floats(cells)),
            cells);
      }
    }
  }

  const GaussianProblem<Host>& problem_;
  std::int64_t item_;
  Band size_;
  const ScoreScratch& scratch_;
};

void score_item(const GaussianProblem<Host>& problem, std::int64_t item, Band size,
                const ScoreScratch& scratch, Matrix scores) {
  const Scorer scorer(problem, item, size, scratch);
  for (int frame = 0; frame < size.frames; frame += block_rows) {
    const int rows = std::min(block_rows, size.frames - frame);
    scorer.score(frame, 0, size.tokens);
    convert(corner(scratch.scores, rows, size.tokens), scores.sliced(0, frame, frame + rows));
  }
}

Status score_and_sweep(const GaussianProblem<Host>& problem, std::int64_t item, Band band,
                       Ties ties, const ScoreSearchScratch& scratch) {
  const Scorer scorer(problem, item, band, scratch.score);
  const Matrix block = scratch.score.scores;
  const auto row_of = [&](int frame) {
    const int row = frame % block_rows;
    if (row == 0)
      scorer.score(frame, band.first_token(frame), band.last_token(frame + block_rows - 1) + 1);
    return Row<float>{block.address(row, 0), block.address(row + 1, 0), 0};
  };
  return ties == Ties::stay ? sweep_rows<Ties::stay>(band, scratch.search, row_of)
                            : sweep_rows<Ties::move>(band, scratch.search, row_of);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(score_item);
HWY_EXPORT(score_and_sweep);

std::int64_t gaussian_scratch_bytes(Cpu where, const GaussianProblem<Host>& problem,
                                    GaussianUse use) {
  const std::int64_t each = use == GaussianUse::scores  ? scratch_bytes<ScoreScratch>(problem)
                            : use == GaussianUse::align ? scratch_bytes<ScoreSearchScratch>(problem)
                                                        : scratch_bytes<GradientScratch>(problem);
  return worker_count(where, problem.ragged.batch()) * each;
}

void score_gaussians(Cpu where, const Blas<Host>& /*blas*/, const GaussianProblem<Host>& problem,
                     HostView<float, 3> scores, HostView<Status, 1> status, std::byte* workspace) {
  for_each_item<ScoreScratch>(where, problem.ragged.batch(), workspace, problem,
                              [&](std::int64_t item, const auto& scratch) {
                                const ItemSize size = size_of(problem.ragged, item);
                                if (status.data() != nullptr) status(item) = size.status;
                                HWY_DYNAMIC_DISPATCH(score_item)
                                (problem, item, size.band(), scratch, scores[item]);
                                pad(scores[item], size.frames, size.tokens);
                              });
}

void search_gaussians(Cpu where, const Blas<Host>& /*blas*/, const GaussianProblem<Host>& problem,
                      const Alignment<Host>& out, Ties ties, std::byte* workspace) {
  for_each_item<ScoreSearchScratch>(
      where, problem.ragged.batch(), workspace, problem,
      [&](std::int64_t item, const auto& scratch) {
        search_item(problem.ragged, item, scratch.search, out, [&](Band band) {
          return HWY_DYNAMIC_DISPATCH(score_and_sweep)(problem, item, band, ties, scratch);
        });
      });
}

}  // namespace fasttts::detail
#endif
