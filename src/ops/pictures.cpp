#include "ops/pictures.hpp"

#include <cstring>

namespace convlite::ops {
namespace {

int64_t picture_count(const TensorType& table) {
  require(table.dtype == DType::I64 && table.shape.rank() == 2 && table.shape[1] == kPictureColumns,
          "the pictures' table is ", table, ", not int64[N,", kPictureColumns, "]");
  return table.shape[0];
}

PictureRow row_of(const Tensor& table, int64_t picture) {
  PictureRow row{};
  std::memcpy(&row, table.integers().data() + picture * kPictureColumns, sizeof(row));
  return row;
}

double resized(const PictureRow& row, uintptr_t channel_address, const Taps& rows, const Taps& columns) {
  double sum = 0;
  double total = 0;
  for_each_index({rows.count, columns.count}, [&](const Shape& tap) {
    const double weight = double(rows.weight(int(tap[0]))) * columns.weight(int(tap[1]));
    const int64_t offset = (rows.first + tap[0]) * row.row_stride + (columns.first + tap[1]) * row.pixel_stride;
    sum += weight * *reinterpret_cast<const uint8_t*>(channel_address + offset);
    total += weight;
  });
  return std::clamp(sum / total, 0.0, 255.0);
}

}  // namespace

Types ReadPictures::infer(InputTypes in) const {
  require(channels == 1 || channels == 3, "pictures have 1 or 3 channels, not ", channels);
  require(height > 0 && width > 0, "cannot resize pictures to ", width, "x", height);
  return {{DType::F32, {picture_count(in[kPictures]), channels, height, width}}};
}

void ReadPictures::reference(const Tensors& in, const Tensors& out) const {
  for (int64_t picture = 0; picture < out[0].shape[0]; ++picture) {
    const PictureRow row = row_of(in[kPictures], picture);
    const uintptr_t address = reinterpret_cast<uintptr_t>(in[kOrigin].data) + row.address;
    for_each_index({channels, height, width}, [&](const Shape& at) {
      const int64_t y = at[1] - row.top;
      const int64_t x = at[2] - row.left;
      const auto colour = [&](int64_t channel) -> double {
        if (y < 0 || y >= row.placed_height || x < 0 || x >= row.placed_width) return fill;
        return resized(row, address + channel * row.channel_stride, {sampling, y, row.height, row.placed_height},
                       {sampling, x, row.width, row.placed_width});
      };
      const double value =
          channels == 3 ? colour(at[0]) : kLumaRed * colour(0) + kLumaGreen * colour(1) + kLumaBlue * colour(2);
      out[0].set_real({picture, at[0], at[1], at[2]}, (value - mean[at[0]]) / deviation[at[0]]);
    });
  }
}

Types LabelPixels::infer(InputTypes in) const {
  const TensorType& scores = in[kScores];
  const int64_t count = picture_count(in[kPictures]);
  require(is_float(scores.dtype) && scores.shape.rank() == 4 && scores.shape[0] == count && scores.shape.count() > 0,
          "the scores are ", scores, ", not floats of [", count, ",C,H,W]");
  require(scores.shape[1] <= (holds_labels ? 1 : kMostClasses), "the scores ", scores.shape, " have more than ",
          holds_labels ? 1 : kMostClasses, " channels");
  require(in[kFrames] == TensorType{DType::F32, {count, 4}}, "the frames are ", in[kFrames], ", not float32[N,4]");
  return {{DType::U8, {count, capacity}}};
}

void LabelPixels::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& scores = in[kScores];
  for (int64_t picture = 0; picture < scores.shape[0]; ++picture) {
    const PictureRow row = row_of(in[kPictures], picture);
    const auto frame = [&](int64_t field) { return float(in[kFrames].real({picture, field})); };
    for_each_index({row.height, row.width}, [&](const Shape& at) {
      const MapPosition y(at[0], row.height, frame(1), frame(3), scores.shape[2]);
      const MapPosition x(at[1], row.width, frame(0), frame(2), scores.shape[3]);
      const auto score = [&](int64_t label) {
        const auto across = [&](int64_t cell_row) {
          return (1.0 - x.fraction) * scores.real({picture, label, cell_row, x.before}) +
                 x.fraction * scores.real({picture, label, cell_row, x.after});
        };
        return (1.0 - y.fraction) * across(y.before) + y.fraction * across(y.after);
      };
      int64_t best = 0;
      for (int64_t label = 1; label < scores.shape[1]; ++label) {
        if (score(label) > score(best)) best = label;
      }
      out[0].set_real({picture, at[0] * row.width + at[1]},
                      holds_labels ? scores.real({picture, 0, y.nearest(), x.nearest()}) : double(best));
    });
  }
}

}  // namespace convlite::ops
