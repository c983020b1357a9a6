// Glow-TTS without its flow. A layer of relative attention gives each token a Gaussian over mel
// frames, the search gives each frame a token, and the loss is the frames' negative log-likelihood.
//
// With one layer, a projection of an embedding is only another embedding. So the table holds each
// symbol's query, key and value, and the model needs no matrix product of its own.
#pragma once

#include <algorithm>
#include <fasttts/fasttts.hpp>
#include <numeric>
#include <random>
#include <vector>

#include "train_aligner/activations.hpp"

namespace trainer {

inline constexpr int sample_rate = 22050;
inline constexpr Index symbols = 128;

struct Settings {
  float rate = 0.01F;
  double dropout = 0.1;
  float max_norm = 1;
};

/// What the last step found, summed over the ranks.
struct Outcome {
  double loss = 0;  ///< For each frame and mel
  Index frames = 0;
  Index unaligned_clips = 0;
};

template <class Where>
class Trainer {
  using Space = fasttts::SpaceOf<Where>;

  static constexpr Index slots = 9;  ///< A window of 4
  static constexpr Index table_size = symbols * row_size;
  static constexpr Index relative_size = 2 * slots * channels / heads;

 public:
  static constexpr Index parameter_count = table_size + relative_size;

  /// Allocates all that any batch within one of the `shapes` needs.
  Trainer(Where where, fasttts::Communicator<Space>& world,
          const std::vector<fasttts::BatchShape>& shapes, const Settings& settings)
      : where_(where),
        settings_(settings),
        world_(world),
        plan_(where, features()),
        blas_(where),
        reducer_(where, world, {table_size, relative_size}),
        gradients_{reducer_.gradients()} {
    Index most = 0;
    for (const auto& shape : shapes) most = std::max(most, activations_for(shape).bytes());
    memory_ = Bytes({most});
    most = fasttts::clip_gradients_workspace_bytes(where, gradients_);
    for (const auto& shape : shapes) most = std::max(most, workspace_bytes(shape));
    workspace_ = Bytes({most});
    restore(initial_state());
  }

  /// Step `number`, from 0. It allocates no tensor, and on a GPU it never waits.
  void step(const fasttts::Batch<Space>& batch, Index number) {
    compute(batch, number);
    reduce();
    update(number);
  }

  /// Finds this rank's gradients, and sends each as soon as it is whole.
  void compute(const fasttts::Batch<Space>& batch, Index number) {
    last_ = {batch.audio.extent(0), batch.audio.extent(1), batch.tokens.extent(1)};
    const Activations<Space> a = activations_for(last_);
    reducer_.zero(where_);
    for_each(where_, Shape<1>{1},
             SetSeed<Space>{seed_.view(), number * world_.size() + world_.rank()});
    forward(batch, a);
    for_each(where_, Shape<1>{1}, CountFrames<Space>{a.frame_lengths, a.status, frames_.view()});
    reducer_.begin(where_, frames_.view(), number);
    for_each(where_, a.losses.shape(),
             Likelihood<Space>{a.mel, a.frame_tokens, a.expanded, a.losses, frames_.view()});
    backward(batch, a);
  }

  void reduce() { reducer_.finish(where_); }

  void update(Index number) {
    fasttts::clip_gradients(where_, gradients_, {{}, non_finite_.view()}, workspace_.view(),
                            {{}, settings_.max_norm});
    const auto unbiased = [&](double decay) { return 1 - std::pow(decay, number + 1); };
    const auto rate = static_cast<float>(settings_.rate / unbiased(Adam<Space>::first_decay) *
                                         std::sqrt(unbiased(Adam<Space>::second_decay)));
    for (const int index : {0, 1}) {
      const Index first = index * table_size;
      const auto gradient = reducer_.gradient(index);
      for_each(where_, gradient.shape(),
               Adam<Space>{gradient, non_finite_.view(),
                           state_.view().sliced(1, first, first + gradient.size()), rate});
    }
  }

  /// Every rank calls it. It waits, so call it only on the steps that you log.
  Outcome outcome() {
    const Activations<Space> a = activations_for(last_);
    const std::vector<float> losses = download(a.losses);
    const std::vector<std::int32_t> durations = download(a.durations);
    const std::vector<fasttts::Status> status = download(a.status);
    const auto aligned = std::count(status.begin(), status.end(), fasttts::Status::ok);
    const float own[] = {static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0)),
                         static_cast<float>(std::accumulate(durations.begin(), durations.end(), 0)),
                         static_cast<float>(last_.clips - aligned)};
    fasttts::copy(where_, fasttts::HostView<const float, 1>(own, {3}), totals_.view());
    reducer_.sum(where_, totals_.view());
    const std::vector<float> totals = download(totals_.view());
    return {totals[0] / totals[1], static_cast<Index>(totals[1]), static_cast<Index>(totals[2])};
  }

  /// The parameters, and then Adam's two moments. These three wait.
  std::vector<float> state() { return download(state_.view()); }

  void restore(const std::vector<float>& state) {
    fasttts::copy(where_, fasttts::HostView<const float, 2>(state.data(), {3, parameter_count}),
                  state_.view());
    fasttts::synchronize(where_);
  }

  std::vector<float> gradient() {
    std::vector<float> all = download(reducer_.gradient(0));
    const std::vector<float> rest = download(reducer_.gradient(1));
    all.insert(all.end(), rest.begin(), rest.end());
    return all;
  }

 private:
  using Bytes = fasttts::Array<std::byte, 1, Space>;

  /// Speech then has a mean near 0 and a deviation near 1.
  static fasttts::MelOptions features() {
    fasttts::MelOptions options = fasttts::MelOptions::recipe("glow_tts");
    options.scale = 0.5F;
    options.shift = 2.75F;
    return options;
  }

  /// All the Gaussians start alike, so the first alignments are the prior's.
  static std::vector<float> initial_state() {
    std::vector<float> state(3 * parameter_count);
    std::mt19937 random(0);
    for (Index i = 0; i < table_size; ++i) {
      const Index part = i % row_size / channels;
      if (part == 1 || part == 2) state[i] = static_cast<float>(random()) * 0x1p-32F - 0.5F;
    }
    return state;
  }

  void forward(const fasttts::Batch<Space>& batch, const Activations<Space>& a) {
    const auto room = workspace_.view();
    fasttts::mel_spectrogram(where_, plan_, batch.audio, batch.lengths, {a.mel, a.frame_lengths},
                             room);
    for_each(where_, a.rows.shape(),
             LookUp<Space>{table_in(state_.view()[0]), batch.tokens, a.rows});
    fasttts::relative_attention(where_, attention_inputs(a, batch.token_lengths),
                                {heads_of(a.gaussians, 0), a.saved}, room, {settings_.dropout});
    for_each(where_, a.gaussians.shape(), AddResidual<Space>{a.rows, a.gaussians});
    fasttts::beta_binomial_prior(where_, a.frame_lengths, batch.token_lengths, a.prior, {},
                                 {1, fasttts::Trials::tokens_less_one, /*log=*/true});
    fasttts::gaussian_align(where_, blas_, gaussians_of(a, batch.token_lengths), {a.prior},
                            {a.durations, a.frame_tokens, a.status}, room);
    fasttts::expand(where_, part_of(a.gaussians, 0), a.durations, batch.token_lengths, a.expanded,
                    {}, room);
  }

  void backward(const fasttts::Batch<Space>& batch, const Activations<Space>& a) {
    const auto room = workspace_.view();
    fasttts::sum_by_duration(where_, a.expanded, a.durations, a.frame_lengths, batch.token_lengths,
                             part_of(a.grad_rows, 0), {}, room);
    const auto grad_relative = relative_in(reducer_.gradient(1));
    fasttts::relative_attention_backward(
        where_, attention_inputs(a, batch.token_lengths), a.saved, heads_of(a.grad_rows, 0),
        {heads_of(a.grad_rows, 1), heads_of(a.grad_rows, 2), heads_of(a.grad_rows, 3),
         grad_relative[0], grad_relative[1]},
        room, {settings_.dropout});
    reducer_.ready(where_, 1);
    for_each(where_, Shape<2>{SumBySymbol<Space>::groups, row_size},
             SumBySymbol<Space>{a.grad_rows, batch.tokens, table_in(reducer_.gradient(0))});
    reducer_.ready(where_, 0);
  }

  static View<float, 2, Space> table_in(View<float, 1, Space> flat) {
    return {flat.data(), {symbols, row_size}};
  }

  /// The relative keys and values, which the heads share.
  static View<float, 4, Space> relative_in(View<float, 1, Space> flat) {
    return {flat.data(), {2, 1, slots, channels / heads}};
  }

  fasttts::AttentionInputs<Space> attention_inputs(const Activations<Space>& a,
                                                   const fasttts::Lengths<Space>& lengths) {
    const auto relative = relative_in(state_.view()[0].sliced(0, table_size, parameter_count));
    return {heads_of(a.rows, 1), heads_of(a.rows, 2), heads_of(a.rows, 3), lengths,
            relative[0],         relative[1],         seed_.view()};
  }

  static fasttts::Gaussians<Space> gaussians_of(const Activations<Space>& a,
                                                const fasttts::Lengths<Space>& lengths) {
    const auto both = part_of(a.gaussians, 0);
    return {a.mel, both.sliced(1, 0, mels), both.sliced(1, mels, channels), a.frame_lengths,
            lengths};
  }

  Activations<Space> activations_for(const fasttts::BatchShape& shape) {
    return {memory_.view().data(), shape.clips, plan_.frames(shape.samples), shape.tokens};
  }

  Index workspace_bytes(const fasttts::BatchShape& shape) {
    const Activations<Space> a = activations_for(shape);
    return std::max(
        {fasttts::mel_workspace_bytes(where_, plan_, {shape.clips, shape.samples}),
         fasttts::relative_attention_workspace_bytes(where_, attention_inputs(a, {})),
         fasttts::relative_attention_backward_workspace_bytes(where_, attention_inputs(a, {})),
         fasttts::gaussian_align_workspace_bytes(where_, gaussians_of(a, {})),
         fasttts::durations_workspace_bytes(where_, a.prior.shape())});
  }

  template <class T, int Rank>
  std::vector<T> download(View<T, Rank, Space> view) {
    std::vector<T> values(view.size());
    fasttts::copy(where_, view, fasttts::HostView<T, Rank>(values.data(), view.shape()));
    fasttts::synchronize(where_);
    return values;
  }

  Where where_;
  Settings settings_;
  fasttts::Communicator<Space>& world_;
  fasttts::MelPlan<Space> plan_;
  fasttts::Blas<Space> blas_;
  fasttts::GradientReducer<Space> reducer_;
  fasttts::Gradients<Space> gradients_;
  fasttts::Array<float, 2, Space> state_{{3, parameter_count}};
  fasttts::Array<Index, 1, Space> seed_{{1}};
  fasttts::Array<float, 1, Space> frames_{{1}};
  fasttts::Array<float, 1, Space> non_finite_{{1}};
  fasttts::Array<float, 1, Space> totals_{{3}};
  Bytes memory_;
  Bytes workspace_;
  fasttts::BatchShape last_;
};

}  // namespace trainer
