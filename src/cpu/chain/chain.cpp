#include "cpu/chain/chain.hpp"

#include "ops/conv.hpp"
#include "ops/spatial.hpp"

namespace convlite::cpu {

ops::WindowAxis Link::rows_of(int index) const {
  if (const auto conv = conv_of(problem.op); conv && index == ops::kInput) return conv->window.y;
  const auto* pool = problem.op.as<ops::Pool>();
  return pool != nullptr ? pool->window.y : ops::WindowAxis{};
}

Range Link::rows_read(int index, Range rows) const {
  if (rows.size() == 0) return {};
  const ops::WindowAxis axis = rows_of(index);
  return {std::max<int64_t>(axis.source(rows.begin, 0), 0),
          std::min(axis.source(rows.end - 1, axis.size - 1) + 1, problem.input(index).shape[2])};
}

void Chain::reference(const Tensors& in, const Tensors& out) const {
  Tensor result;
  int next = 0;
  for (const Link& link : links) {
    std::vector<Tensor> inputs;
    for (int i = 0; i < int(link.problem.inputs.size()); ++i, ++next)
      inputs.push_back(i == link.chained_input ? result : in[next]);
    result = evaluate(link.problem.op, inputs)[0];
  }
  copy_elements(result, out[0]);
}

std::string Chain::describe() const {
  std::string description;
  for (const Link& link : links) description += text(link.problem.op, link.chained_input, ";");
  return description;
}

Range Chain::band(int64_t count, int64_t index) const {
  const Range units = Range::part(most_bands(), count, index);
  const Link& last = links.back();
  return {units.begin * last.row_unit(), std::min(units.end * last.row_unit(), last.result()[2])};
}

std::vector<Range> Chain::rows_to_make(Range band, std::span<const Range> above) const {
  std::vector<Range> made(links.size());
  made.back() = band;
  for (size_t i = links.size() - 1; i-- > 0;) {
    const int64_t unit = links[i].row_unit();
    const int64_t done = above.empty() ? 0 : above[i].end;
    const Range read = links[i + 1].rows_read(links[i + 1].chained_input, made[i + 1]);
    made[i] = {std::max(read.begin / unit * unit, done),
               std::max(std::min(round_up(read.end, unit), links[i].result()[2]), done)};
  }
  return made;
}

int64_t Chain::band_count(const Machine& machine) const {
  const int64_t batch = links.back().result()[0];
  int64_t bytes = 0;
  for (const Link& link : links) bytes += byte_size(link.problem.output().dtype, link.result().count() / batch);
  int64_t count = ceil_div(bytes, machine.level2_bytes / 4);
  while (count < most_bands() && count * batch % machine.team.size() != 0) ++count;
  return std::min(count, most_bands());
}

}  // namespace convlite::cpu
