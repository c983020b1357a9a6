#include "forced_aligner/fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace aligner {
namespace {

/// A speaker with fewer clips is compared with the whole corpus.
constexpr std::size_t least_clips = 8;

// In typical lengths of a state. Right texts of read English reach about 14 and 4.
constexpr double most_stretch = 18;
constexpr double most_squeeze = 5.5;

// In frames for each state. They hold a corpus in which most texts are wrong to what people can
// say.
constexpr double fastest_pace = 2;
constexpr double slowest_pace = 15;

double median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

double speech_frames(const Clip& clip) {
  double frames = 0;
  for (const StateFit& state : clip.fit) frames += state.speech;
  return frames;
}

/// The mean frames of a sound's state, outside `ignored`. It starts from `prior`, which counts as
/// `prior_states` states.
double pace_of(const Clip& clip, Span ignored, double prior, double prior_states) {
  double frames = prior * prior_states;
  double states = prior_states;
  int start = 0;
  for (const StateFit& state : clip.fit) {
    if (state.is_sound && (start < ignored.start || start >= ignored.end)) {
      frames += state.frames;
      states += 1;
    }
    start += state.frames;
  }
  return frames / states;
}

struct Typical {
  double score;
  double spread;  ///< The median distance of the scores from `score`
  double pace;

  explicit Typical(const std::vector<const Clip*>& clips) {
    std::vector<double> scores;
    std::vector<double> paces;
    for (const Clip* clip : clips) {
      scores.push_back(clip->score);
      paces.push_back(pace_of(*clip, {}, fastest_pace, 1));
    }
    score = median(scores);
    for (double& other : scores) other = std::abs(other - score);
    spread = median(scores);
    pace = std::clamp(median(paces), fastest_pace, slowest_pace);
  }
};

struct Stretch {
  double evidence = 0;
  Span frames;
};

/// The run of states for which `evidence_of(state, pace)` has the greatest sum.
template <class Evidence>
Stretch worst_stretch(const Clip& clip, double pace, Evidence evidence_of) {
  Stretch worst;
  Stretch current;
  for (const StateFit& state : clip.fit) {
    if (current.evidence <= 0) current = {0, {current.frames.end, current.frames.end}};
    current.evidence += evidence_of(state, pace);
    current.frames.end += state.frames;
    if (current.evidence > worst.evidence) worst = current;
  }
  return worst;
}

/// The same at the pace of the rest of the clip, whose speaker may be faster or slower than most.
template <class Evidence>
Stretch worst_stretch(const Clip& clip, const Typical& typical, Evidence evidence_of) {
  const Span suspect = worst_stretch(clip, typical.pace, evidence_of).frames;
  const double pace = pace_of(clip, suspect, typical.pace, 20);
  return worst_stretch(clip, std::clamp(pace, 0.75 * typical.pace, 1.33 * typical.pace),
                       evidence_of);
}

/// The search must place all of the text and all of the audio. Words that were not said are thus
/// squeezed into a frame for each state, and speech with no text stretches the states around it.
std::string misfit_of(const Clip& clip, const Typical& typical) {
  const auto near = [](const char* problem, const Stretch& stretch) {
    return formatted("%s, between %.1f and %.1f s", problem, stretch.frames.start * frame_seconds,
                     stretch.frames.end * frame_seconds);
  };
  const Stretch squeezed = worst_stretch(clip, typical, [](const StateFit& state, double pace) {
    return state.is_sound ? 0.6 - state.frames / pace : 0;
  });
  const Stretch stretched = worst_stretch(clip, typical, [](const StateFit& state, double pace) {
    return state.speech / pace - (state.is_sound ? 2 : 0.5);
  });
  if (clip.text.words.empty()) return "its text has no words";
  if (stretched.evidence > most_stretch)
    return near("its audio seems to say more than its text", stretched);
  if (squeezed.evidence > most_squeeze)
    return near("its text seems to say more than its audio", squeezed);

  // A mean over few frames varies more, and so do the scores of a mixed corpus. A text that does
  // as well as its rivals is not wrong, however well the other texts do.
  const double tolerance = std::max(0.05, 1.7 / std::sqrt(speech_frames(clip)));
  const double limit =
      std::min(std::min(typical.score, 0.0) - tolerance, typical.score - 3.5 * typical.spread);
  if (clip.score >= limit) return "";
  return formatted("its text does not seem to match its audio: it scores %.2f, and %.2f is typical",
                   clip.score, typical.score);
}

}  // namespace

void set_fit(const Chain& chain, const Path& path, const Frames& frames, const Frames& means,
             const Frames& rivals) {
  constexpr float least_distance = 1;  // Keeps the ratio finite, and is far below that of speech.
  Clip& clip = *chain.clip;
  const Eigen::RowVectorXf nearest = ((-2 * rivals.transpose() * frames).colwise() +
                                      rivals.colwise().squaredNorm().transpose().eval())
                                         .colwise()
                                         .minCoeff() +
                                     frames.colwise().squaredNorm();
  clip.fit.clear();
  double total = 0;
  for (int i = 0, frame = 0; i < chain.size(); ++i) {
    StateFit state{!chain.states[i].is_silent(), path[i], 0};
    for (const int end = frame + path[i]; frame < end; ++frame) {
      if (!state.is_sound && !clip.loud[frame]) continue;
      const float own = (frames.col(frame) - means.col(i)).squaredNorm();
      total += std::log(std::max(nearest[frame], least_distance) / std::max(own, least_distance));
      ++state.speech;
    }
    clip.fit.push_back(state);
  }
  clip.score = total / speech_frames(clip);
}

void warn_of_misfits(std::vector<Clip>& clips, Report& report) {
  std::vector<const Clip*> all;
  std::map<std::string, std::vector<const Clip*>> speakers;
  for (const Clip& clip : clips) {
    all.push_back(&clip);
    speakers[clip.speaker].push_back(&clip);
  }
  const Typical corpus(all);
  std::map<std::string, Typical> typical;
  for (const auto& [speaker, own] : speakers)
    typical.emplace(speaker, own.size() >= least_clips ? Typical(own) : corpus);
  for (Clip& clip : clips) {
    clip.warning = misfit_of(clip, typical.at(clip.speaker));
    if (!clip.warning.empty()) report.warn(clip.id, clip.warning);
  }
}

}  // namespace aligner
