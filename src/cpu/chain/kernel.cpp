// Runs a chain. Each link is an ordinary launch on one thread, prepared for each shape of band that it can meet.
#include <cstring>
#include <map>
#include <numeric>

#include "cpu/chain/chain.hpp"
#include "cpu/conv/algorithms.hpp"
#include "cpu/gemm/quads.hpp"
#include "cpu/kernels.hpp"
#include "ops/spatial.hpp"

namespace convlite::cpu {
namespace {

/// The operator with another padding above and below.
Op with_rows(const Op& op, const ops::WindowAxis& rows) {
  const auto changed = [&](auto copy) {
    copy.window.y = rows;
    return Op(copy);
  };
  if (const auto* conv = op.as<ops::Conv>()) return changed(*conv);
  if (const auto* conv = op.as<ops::IntegerConv>()) return changed(*conv);
  if (const auto* pool = op.as<ops::Pool>()) return changed(*pool);
  return op;
}

Operand band_of(Operand operand, int64_t rows) {
  const int64_t step = std::gcd(operand.strides[0], operand.strides[2]) * byte_size(operand.dtype);
  operand.alignment = int(std::gcd<int64_t>(operand.alignment, step));
  operand.shape = operand.shape.with(0, 1).with(2, rows);
  return operand;
}

/// Bytes lie in whole quads.
Operand channels_last(Operand operand) {
  const Shape& shape = operand.shape;
  const int64_t pitch = is_f32(operand) ? shape[1] : round_up(shape[1], kQuad);
  operand.strides = {0, 1, shape[3] * pitch, pitch};
  return operand;
}

Format link_format(const Link& link, int index) {
  return link.kernel->format != nullptr ? link.kernel->format(link.problem, index) : Format{};
}

class ChainRunner {
 public:
  ChainRunner(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)), chain_(*problem.op.as<Chain>()) {
    place_links(problem);
    const std::array counts{chain_.band_count(machine_), chain_.most_bands(), ceil_div(chain_.most_bands(), 3)};
    band_count_ = counts[workshop.choose(counts.size())];

    const std::shared_ptr<Backend> one_thread =
        make_backend(Machine{machine_.simd, Team({.limit = 1}), machine_.level2_bytes, machine_.precision});
    Workshop inner{workshop.allocator, workshop.stream, workshop.constants, [](size_t) { return size_t{0}; },
                   workshop.place,     *one_thread};
    std::vector<Range> above;
    for (int64_t index = 0; index < band_count_; ++index) {
      const Range band = chain_.band(band_count_, index);
      fresh_.push_back(plan(chain_.rows_to_make(band), inner));
      above = chain_.rows_to_make(band, above);
      continued_.push_back(plan(above, inner));
    }

    size_t link_bytes = 0;
    for (const auto& [shape, launch] : launches_) link_bytes = std::max(link_bytes, launch.scratch_bytes);
    link_scratch_ = {scratch_bytes_, int64_t(link_bytes), machine_.team.size()};
    for (Stage& stage : stages_)
      stage.buffer = {scratch_bytes_, stage.buffer_rows * stage.row_bytes, machine_.team.size()};
  }

  void operator()(const Call& call) const {
    machine_.team.share(chain_.links[0].result()[0] * band_count_, [&](Share& share) {
      std::array<int64_t, Chain::kMostLinks> tops{};  // The row at the start of each stage's buffer.
      for (int64_t task = 0, previous = -2; share.take(task); previous = task) {
        const int64_t band = task % band_count_;
        const bool continues = band > 0 && task == previous + 1;
        const std::vector<Piece>& pieces = (continues ? continued_ : fresh_)[band];
        for (size_t i = 0; i < pieces.size(); ++i) {
          if (pieces[i].launch == nullptr) continue;
          if (i + 1 < pieces.size()) tops[i] = slide(stages_[i], call, share.seat(), tops[i], pieces[i]);
          run_piece(call, share.seat(), task / band_count_, i, pieces[i], tops);
        }
      }
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const {
    std::string names;
    for (const Link& link : chain_.links)
      names += text(link.algorithm.winograd != nullptr ? "Winograd" : link.kernel->name, ", ");
    return text(names, band_count_, " bands");
  }

 private:
  /// A link with its operands' strides, and for all but the last a buffer of its latest rows.
  struct Stage {
    Problem problem;
    int first_input;
    std::vector<int> images = {};  // The inputs that come from outside the chain, and have rows.
    int64_t row_bytes = 0;
    int64_t buffer_rows = 0;
    Scratch<uint8_t> buffer = {};
  };

  /// One link's part in one band.
  struct Piece {
    Range rows;
    int64_t first_kept = 0;          // The first row that the next link still reads, or else the first made.
    const Launch* launch = nullptr;  // Null if there is nothing to make.
  };

  void place_links(const Problem& problem) {
    int next = 0;
    for (const Link& link : chain_.links) {
      Stage& stage = stages_.emplace_back(Stage{link.problem, next});
      for (int i = 0; i < int(link.problem.inputs.size()); ++i, ++next) {
        Operand& input = stage.problem.inputs[i];
        input = i == link.chained_input ? channels_last(input) : problem.input(next);
        if (i != link.chained_input && input && link_format(link, i).order != Format::Packed) stage.images.push_back(i);
      }
      stage.problem.outputs[0] =
          &link == &chain_.links.back() ? problem.output() : channels_last(link.problem.output());
      stage.row_bytes = byte_size(link.problem.output().dtype, channels_last(link.problem.output()).strides[2]);
    }
  }

  std::vector<Piece> plan(const std::vector<Range>& made, Workshop& workshop) {
    std::vector<Piece> pieces(made.size());
    for (size_t i = 0; i < made.size(); ++i) {
      if (made[i].size() == 0) continue;
      pieces[i] = {made[i], made[i].begin, &launch_for(i, made[i], workshop)};
      if (i + 1 == made.size()) break;
      const Link& reader = chain_.links[i + 1];
      pieces[i].first_kept = std::min(made[i].begin, reader.rows_read(reader.chained_input, made[i + 1]).begin);
      stages_[i].buffer_rows = std::max(stages_[i].buffer_rows, made[i].end - pieces[i].first_kept);
    }
    return pieces;
  }

  const Launch& launch_for(size_t index, Range rows, Workshop& workshop) {
    const Link& link = chain_.links[index];
    const Stage& stage = stages_[index];
    const Range read = link.rows_read(0, rows);
    ops::WindowAxis axis = link.rows_of(0);
    axis.pad_end = axis.source(rows.end - 1, axis.size - 1) + 1 - read.end;
    axis.pad_begin = read.begin - axis.source(rows.begin, 0);
    Launch& launch = launches_[{int64_t(index), rows.size(), axis.pad_begin, axis.pad_end}];
    if (launch.run) return launch;

    Problem problem{
        with_rows(stage.problem.op, axis), stage.problem.inputs, {band_of(stage.problem.output(), rows.size())}};
    for (int i = 0; i < int(problem.inputs.size()); ++i) {
      if (i != link.chained_input && std::ranges::count(stage.images, i) == 0) continue;
      problem.inputs[i] = band_of(problem.inputs[i], link.rows_read(i, rows).size());
    }
    const bool is_dense = link.kernel->name == kConvolutionKernel.name;
    return launch = is_dense ? prepare_convolution(problem, workshop, link.algorithm)
                             : link.kernel->prepare(problem, workshop);
  }

  /// Moves the rows that are still wanted to the start of the buffer, and returns the first's number.
  static int64_t slide(const Stage& stage, const Call& call, int seat, int64_t top, const Piece& piece) {
    const ByteSink rows{stage.buffer.in(call, seat), stage.row_bytes};
    if (const int64_t kept = piece.rows.begin - piece.first_kept; kept > 0) {
      std::memmove(rows.data, rows.from(piece.first_kept - top).data, kept * rows.pitch);
    }
    return piece.first_kept;
  }

  void run_piece(const Call& call, int seat, int64_t picture, size_t index, const Piece& piece,
                 std::span<const int64_t> tops) const {
    const Link& link = chain_.links[index];
    const Stage& stage = stages_[index];
    const auto outside = [&](void* data, const Operand& operand, int64_t row) {
      return static_cast<uint8_t*>(data) +
             (picture * operand.strides[0] + row * operand.strides[2]) * byte_size(operand.dtype);
    };
    const auto inside = [&](size_t owner, int64_t row) {
      return stages_[owner].buffer.in(call, seat) + (row - tops[owner]) * stages_[owner].row_bytes;
    };
    std::array<void*, ops::kProductInputs> inputs{};
    for (const int i : stage.images) {
      inputs[i] =
          outside(call.inputs[stage.first_input + i], stage.problem.inputs[i], link.rows_read(i, piece.rows).begin);
    }
    if (const int i = link.chained_input; i >= 0) inputs[i] = inside(index - 1, link.rows_read(i, piece.rows).begin);
    void* output = index + 1 < stages_.size() ? inside(index, piece.rows.begin)
                                              : outside(call.output(), stage.problem.output(), piece.rows.begin);
    piece.launch->run({inputs.data(), &output, link_scratch_.in(call, seat), call.stream});
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  Chain chain_;
  int64_t band_count_ = 0;
  std::vector<Stage> stages_;
  std::map<std::array<int64_t, 4>, Launch> launches_;  // By link, rows, and padding above and below.
  // For each band: where a thread starts with it, and where it has just done the one above.
  std::vector<std::vector<Piece>> fresh_;
  std::vector<std::vector<Piece>> continued_;
  Scratch<char> link_scratch_;
};

Format format(const Problem& problem, int index) {
  if (index == Kernel::kOutput) return {Format::ChannelsLast};
  for (const Link& link : problem.op.as<Chain>()->links) {
    if (index < int(link.problem.inputs.size())) return link_format(link, index);
    index -= int(link.problem.inputs.size());
  }
  return {};
}

}  // namespace

const Kernel kChainKernel{
    "chain", [](const Problem& problem) { return problem.op.as<Chain>() != nullptr; }, format,
    [](const Problem& problem, Workshop& workshop) { return launch<ChainRunner>(problem, workshop); }};

}  // namespace convlite::cpu
