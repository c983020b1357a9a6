#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "support/backend.hpp"

namespace test {

/// A function that makes the call that it is given, so that it can record what the call does.
using Watcher = std::function<void(const std::function<void()>&)>;
inline void unwatched(const std::function<void()>& call) { call(); }

/// Mirrors the tensors of one call, and brings them all back after it.
class Call {
 public:
  template <class... Tensors>
  explicit Call(Tensors&... tensors) {
    (add(tensors), ...);
  }

  template <class T, int Rank>
  fasttts::View<T, Rank, Space> operator[](Tensor<T, Rank>& tensor) const {
    return static_cast<Mirror<T, Rank>*>(mirrors_.at(&tensor).get())->view();
  }

  /// `work` is given a workspace of exactly `workspace_bytes`.
  template <class Work>
  void run(const Watcher& watch, std::int64_t workspace_bytes, Work work) {
    Scratch scratch(workspace_bytes);
    watch([&] { work(scratch.view()); });
    for (const auto& copy_back : copies_) copy_back();
  }

  template <class T, int Rank>
  void add(Tensor<T, Rank>& tensor) {
    const auto mirror = std::make_shared<Mirror<T, Rank>>(tensor);
    mirrors_[&tensor] = mirror;
    copies_.emplace_back([mirror] { mirror->copy_back(); });
  }

 private:
  std::map<const void*, std::shared_ptr<void>> mirrors_;
  std::vector<std::function<void()>> copies_;
};

}  // namespace test
