// Learns a Gaussian for each token of a sentence from four clips of it, and then aligns the clips.
// It trains on the CPU, and then again on a GPU if there is one.
#include <algorithm>
#include <cstdio>
#include <fasttts/alignment.hpp>
#include <fasttts/core.hpp>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef FASTTTS_HAS_CUDA
#include <fasttts/core/for_each.cuh>
#else
#include <fasttts/core/for_each.hpp>
#endif

using namespace fasttts;

constexpr int clips = 4;
constexpr int channels = 8;
constexpr int tokens = 6;
constexpr int max_frames = 48;
constexpr int true_durations[clips][tokens] = {
    {4, 9, 6, 12, 5, 8}, {7, 5, 8, 9, 6, 5}, {6, 10, 4, 11, 9, 8}, {5, 6, 7, 6, 4, 7}};

// Made-up spectrograms, in which token t is a peak in channel t.
struct Recordings {
  std::vector<float> frames = std::vector<float>(std::size_t{clips} * channels * max_frames);
  std::vector<int> lengths = std::vector<int>(clips);

  Recordings() {
    const HostView<float, 3> view(frames.data(), {clips, channels, max_frames});
    for (int clip = 0; clip < clips; ++clip) {
      for (int token = 0; token < tokens; ++token) {
        for (int n = 0; n < true_durations[clip][token]; ++n)
          view(clip, token, lengths[clip]++) = 4;
      }
    }
  }
};

template <class Space>
struct GradientDescent {
  View<float, 2, Space> mean;            // [C,T]
  View<const float, 3, Space> gradient;  // [B,C,T]
  float rate;

  FASTTTS_HOST_DEVICE void operator()(std::int64_t channel, std::int64_t token) const {
    float sum = 0;
    for (int clip = 0; clip < clips; ++clip) sum += load(gradient, clip, channel, token);
    store(mean, load(mean, channel, token) - rate * sum, channel, token);
  }
};

template <int Rank, class Where, class T>
auto upload(Where where, const std::vector<T>& values, const Shape<Rank>& shape) {
  Array<T, Rank, SpaceOf<Where>> array(shape);
  copy(where, HostView<const T, Rank>(values.data(), shape), array.view());
  synchronize(where);
  return array;
}

template <class Where, class T, int Rank>
std::vector<T> download(Where where, View<T, Rank, SpaceOf<Where>> view) {
  std::vector<T> values(view.size());
  copy(where, view, HostView<T, Rank>(values.data(), view.shape()));
  synchronize(where);
  return values;
}

template <class Where>
void check(Where where, View<Status, 1, SpaceOf<Where>> status) {
  const std::vector<Status> found = download(where, status);
  for (int clip = 0; clip < clips; ++clip) {
    if (found[clip] != Status::ok)
      throw std::runtime_error("clip " + std::to_string(clip) + ": " + describe(found[clip]));
  }
}

template <class Where>
void train(Where where, const Recordings& data) {
  using Space = SpaceOf<Where>;
  const auto frames = upload<3>(where, data.frames, {clips, channels, max_frames});
  const auto lengths = upload<1>(where, data.lengths, {clips});
  const std::vector<float> zeros(std::size_t{channels} * tokens);
  auto mean = upload<2>(where, zeros, {channels, tokens});

  // A stride of 0 gives every clip the same means.
  const View<const float, 3, Space> shared_mean(mean.view().data(), {clips, channels, tokens},
                                                {0, tokens, 1});
  const Gaussians<Space> model{frames.view(), shared_mean, /*log_std=*/{}, lengths.view()};

  const Shape<3> shape{clips, max_frames, tokens};
  Array<float, 3, Space> scores(shape);
  Array<float, 3, Space> grad_scores(shape);
  Array<float, 3, Space> grad_mean({clips, channels, tokens});
  Array<float, 1, Space> losses({clips});
  Array<Status, 1, Space> status({clips});

  const Blas blas(where);
  Array<std::byte, 1, Space> workspace({std::max({
      gaussian_scores_workspace_bytes(where, model),
      forward_sum_workspace_bytes(where, shape),
      gaussian_scores_backward_workspace_bytes(where, model),
      gaussian_align_workspace_bytes(where, model),
  })});

  const float total_frames = std::accumulate(data.lengths.begin(), data.lengths.end(), 0.0F);
  const GradientDescent<Space> update{mean.view(), grad_mean.view(), 0.5F / total_frames};
  for (int step = 0; step <= 50; ++step) {
    gaussian_scores(where, blas, model, /*terms=*/{}, scores.view(), /*status=*/{},
                    workspace.view());
    forward_sum_loss(where, scores.view(), lengths.view(), /*token_lengths=*/{},
                     {losses.view(), grad_scores.view(), status.view()}, workspace.view(),
                     {/*blank_score=*/std::nullopt});
    gaussian_scores_backward(where, blas, model, grad_scores.view(),
                             {/*frames=*/{}, grad_mean.view()}, workspace.view());
    for_each(where, mean.view().shape(), update);

    if (step % 10 != 0) continue;
    check(where, status.view());
    const std::vector<float> found = download(where, losses.view());
    const float loss = std::accumulate(found.begin(), found.end(), 0.0F) / total_frames;
    std::printf("step %2d: loss %.2f\n", step, loss);
  }

  Array<std::int32_t, 2, Space> durations({clips, tokens});
  Array<std::int32_t, 2, Space> frame_tokens({clips, max_frames});
  gaussian_align(where, blas, model, /*terms=*/{},
                 {durations.view(), frame_tokens.view(), status.view()}, workspace.view());
  check(where, status.view());
  std::printf("durations of clip 0:");
  for (const int duration : download(where, durations.view()[0])) std::printf(" %d", duration);
  std::printf("\n");
}

int main() try {
  const Recordings data;
  std::puts("On the CPU");
  train(Cpu{}, data);

#ifdef FASTTTS_HAS_CUDA
  if (cuda_device_count() > 0) {
    cudaStream_t stream = nullptr;
    if (cudaStreamCreate(&stream) != cudaSuccess) throw std::runtime_error("cannot make a stream");
    std::printf("On %s\n", cuda_device_name().c_str());
    train(Cuda{stream}, data);
    cudaStreamDestroy(stream);
  }
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
