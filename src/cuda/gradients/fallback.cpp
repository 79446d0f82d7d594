#include "cuda/gradients/fallback.hpp"

#include "cuda/gradients/kernels.hpp"
#include "graph/layout.hpp"
#include "graph/rewrite.hpp"
#include "graph/taps.hpp"

namespace convlite::cuda {

Graph contract_filter_gradients(const Graph& source, bool is_hopper) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    constexpr int64_t kVectorChannels = 8;
    const auto* op = node.op.as<ops::FilterGradient>();
    if (op == nullptr || (is_hopper && kFilterGradientKernel.accepts(problem_of(source, node)))) return {};
    const build::Expr x(rewriter.target, inputs[ops::FilterGradient::kPictures]);
    const build::Expr dy(rewriter.target, inputs[ops::FilterGradient::kGradient]);
    const int64_t channels = x.size(1) / op->groups;
    // Whole vectors are read so much faster that channels of zeros pay for themselves.
    const int64_t padding = op->groups > 1 ? 0 : round_up(channels, kVectorChannels) - channels;
    return {as_contraction(*op, x.pad(1, 0, padding), dy).slice(1, 0, channels).value()};
  });
}

}  // namespace convlite::cuda
