// The two graphs of cuDNN's attention, through its header-only frontend.
#include <cudnn_frontend.h>

#include <mutex>

#include "core/library.hpp"
#include "core/runtime.hpp"
#include "cudnn/attention_layout.hpp"
#include "fasttts/attention/cudnn.hpp"
#include "fasttts/core/detail/carver.hpp"

/// Where the frontend looks up cuDNN's functions.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace fasttts {
namespace {

namespace fe = cudnn_frontend;
using namespace detail;

constexpr const char* operation = "CudnnAttention";

void load_cudnn() {
  static std::once_flag once;
  std::call_once(once, [] {
    // The frontend asks a shared runtime about the device.
    const Library runtime(operation, "the CUDA runtime",
                          {"libcudart.so." + std::to_string(CUDART_VERSION / 1000)});
    fe::cudnn_dlhandle =
        Library(operation, "cuDNN", {"libcudnn.so." + std::to_string(CUDNN_MAJOR)}).handle();
  });
}

void check_cudnn(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail<DeviceError>(operation, "cuDNN failed: ", fe::detail::get_error_string(status));
}

/// The frontend both returns errors and throws them.
template <class Call>
void check_frontend(Call call) {
  std::string message;
  try {
    fe::error_t result = call();
    if (result.is_good()) return;
    message = result.get_message();
  } catch (const std::exception& thrown) {
    message = thrown.what();
  }
  fail<DeviceError>(operation, "cuDNN refused: ", message);
}

class AttentionGraph {
 public:
  AttentionGraph(const CudnnLayout& layout, bool backward) : layout_(layout) {
    graph_.set_io_data_type(layout.is_bfloat16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    Tensor input;
    const auto tokens = [&](CudnnTensor id) { return graph_.tensor(as_tokens(input, id)); };
    if (backward) {
      Tensor saved;
      const auto [grad_queries, grad_keys, grad_values] = graph_.sdpa_backward(
          tokens(queries_id), tokens(keys_id), tokens(values_id), tokens(output_id),
          tokens(gradient_id), graph_.tensor(as_saved(saved)),
          attributes<fe::graph::SDPA_backward_attributes>());
      as_tokens(*grad_queries, grad_queries_id).set_output(true);
      as_tokens(*grad_keys, grad_keys_id).set_output(true);
      as_tokens(*grad_values, grad_values_id).set_output(true);
    } else {
      const auto [output, saved] =
          graph_.sdpa(tokens(queries_id), tokens(keys_id), tokens(values_id),
                      attributes<fe::graph::SDPA_attributes>().set_generate_stats(true));
      as_tokens(*output, output_id).set_output(true);
      as_saved(*saved).set_output(true);
    }
    check_frontend([&] { return graph_.validate(); });
  }

  void build(cudnnHandle_t handle) {
    check_frontend([&] { return graph_.build_operation_graph(handle); });
    check_frontend([&] { return graph_.create_execution_plans({fe::HeurMode_t::A}); });
    check_frontend([&] { return graph_.check_support(); });
    check_frontend([&] { return graph_.build_plans(); });
  }

  const fe::graph::Graph* operator->() const { return &graph_; }

 private:
  using Tensor = fe::graph::Tensor_attributes;

  Tensor& as_tokens(Tensor& tensor, CudnnTensor id) const {
    return tensor.set_uid(id)
        .set_dim({layout_.shape.begin(), layout_.shape.end()})
        .set_stride({layout_.strides.begin(), layout_.strides.end()});
  }

  Tensor& as_saved(Tensor& tensor) const {
    const auto [batch, heads, tokens, channels] = layout_.shape;
    return tensor.set_uid(saved_id)
        .set_dim({batch, heads, tokens, 1})
        .set_stride({heads * tokens, tokens, 1, 1})
        .set_data_type(fe::DataType_t::FLOAT);
  }

  std::shared_ptr<Tensor> integers(CudnnTensor id, std::int64_t count, fe::DataType_t type) {
    return graph_.tensor(Tensor()
                             .set_uid(id)
                             .set_dim({count, 1, 1, 1})
                             .set_stride({1, 1, 1, 1})
                             .set_data_type(type)
                             .set_alignment(type == fe::DataType_t::INT32 ? 4 : 8));
  }

  template <class Attributes>
  Attributes attributes() {
    Attributes all;
    all.set_attn_scale(1 / std::sqrt(static_cast<float>(layout_.shape[3])))
        .set_causal_mask(layout_.options.causal);
    if (layout_.is_ragged) {
      all.set_padding_mask(true)
          .set_seq_len_q(integers(query_lengths_id, layout_.shape[0], fe::DataType_t::INT32))
          .set_seq_len_kv(integers(key_lengths_id, layout_.shape[0], fe::DataType_t::INT32));
    }
    if (layout_.options.dropout > 0) {
      all.set_dropout(static_cast<float>(layout_.options.dropout),
                      integers(seed_id, 1, fe::DataType_t::INT64),
                      integers(offset_id, 1, fe::DataType_t::INT64));
    }
    return all;
  }

  const CudnnLayout& layout_;
  fe::graph::Graph graph_;
};

}  // namespace

class CudnnAttention::Plans {
  // First, so that it outlives the graphs.
  std::unique_ptr<cudnnContext, decltype(&fe::detail::destroy_handle)> handle_{
      nullptr, fe::detail::destroy_handle};

 public:
  const CudnnLayout layout;
  AttentionGraph forward{layout, false};
  AttentionGraph backward{layout, true};
  std::int64_t workspace_bytes = 0;

  explicit Plans(const CudnnLayout& planned) : layout(planned) {
    cudnnHandle_t handle = nullptr;
    check_cudnn(fe::detail::create_handle(&handle));
    handle_.reset(handle);
    for (AttentionGraph* graph : {&forward, &backward}) {
      graph->build(handle);
      workspace_bytes =
          std::max(workspace_bytes, (*graph)->get_workspace_size() + Carver::alignment);
    }
  }

  void run(Cuda where, const AttentionGraph& graph, CudnnPointers& pointers,
           Workspace<Device> workspace) {
    const NvtxRange range("fasttts::CudnnAttention");
    const Check check(operation);
    check.workspace(workspace, workspace_bytes);
    const int device = current_device(operation);
    check.that(device == device_, "the plan was made on GPU ", device_, ", but the current one is ",
               device);
    void* aligned = Carver(workspace.data()).take<std::byte>(0);
    const std::lock_guard lock(mutex_);  // The handle holds the stream.
    check_cudnn(fe::detail::set_stream(handle_.get(), where.stream));
    check_frontend([&] { return graph->execute(handle_.get(), pointers, aligned); });
  }

 private:
  int device_ = current_device(operation);

  std::mutex mutex_;
};

CudnnAttention::CudnnAttention(const AttentionInputs<Device>& like,
                               const AttentionOptions& options) {
  const CudnnLayout layout(Check(operation), like, options);
  current_device(operation);  // With no GPU, that is the error to give.
  load_cudnn();
  // The frontend would upload lengths of its own on each call, which a graph cannot capture.
  Check(operation).that(
      layout.is_ragged || layout.shape[2] % 128 == 0 || fe::detail::get_backend_version() > 91500,
      "give lengths: up to cuDNN 9.15.0, they are needed unless T is a multiple of 128");
  plans_ = std::make_shared<Plans>(layout);
}

std::int64_t CudnnAttention::workspace_bytes() const { return plans_->workspace_bytes; }

void CudnnAttention::forward(Cuda where, const AttentionInputs<Device>& inputs,
                             RealOutput<4, Device> output, DeviceView<float, 3> saved,
                             Workspace<Device> workspace) const {
  const Check check("CudnnAttention::forward");
  const CudnnLayout& layout = plans_->layout;
  CudnnPointers pointers = layout.pointers(check, inputs);
  pointers[output_id] = layout.pointer(check, "output", output);
  pointers[saved_id] = layout.saved(check, saved);
  plans_->run(where, plans_->forward, pointers, workspace);
}

void CudnnAttention::backward(Cuda where, const AttentionInputs<Device>& inputs,
                              RealInput<4, Device> output, DeviceView<const float, 3> saved,
                              RealInput<4, Device> gradient, const AttentionGradients<Device>& out,
                              Workspace<Device> workspace) const {
  const Check check("CudnnAttention::backward");
  const CudnnLayout& layout = plans_->layout;
  CudnnPointers pointers = layout.pointers(check, inputs);
  pointers[output_id] = layout.pointer(check, "output", output);
  pointers[saved_id] = layout.saved(check, saved);
  pointers[gradient_id] = layout.pointer(check, "gradient", gradient);
  pointers[grad_queries_id] = layout.pointer(check, "the gradient of queries", out.queries);
  pointers[grad_keys_id] = layout.pointer(check, "the gradient of keys", out.keys);
  pointers[grad_values_id] = layout.pointer(check, "the gradient of values", out.values);
  plans_->run(where, plans_->backward, pointers, workspace);
}

}  // namespace fasttts
