#include "task_calls.hpp"

namespace convlite::fuzz {
namespace {

struct Family {
  const char* preset;
  std::vector<Shape> outputs;
};

Family any_family(Choices& choose) {
  const int64_t classes = choose.size();
  const int64_t boxes = choose.one_in(2) ? choose.size() : 21;  // As strides of 8, 16 and 32 give.
  return choose.among<Family>({{"yolov5", {{1, boxes, 5 + classes}}},
                               {"yolov8", {{1, 4 + classes, boxes}}},
                               {"yolox", {{1, boxes, 5 + classes}}},
                               {"yolo-end-to-end", {{1, boxes, 6}}},
                               {"yolo-end-to-end", {{boxes, 4}, {boxes}, {boxes}}},
                               {"ssd", {{1, boxes, classes}, {1, boxes, 4}}},
                               {"detr", {{1, boxes, classes}, {1, boxes, 4}}},
                               {"centernet", {{1, classes, 3, boxes}, {1, 2, 3, boxes}, {1, 2, 3, boxes}}},
                               {"deeplab", {{1, classes, 5, boxes}}},
                               {"imagenet", {{1, classes}}}});
}

cvl_value add_layer(cvl_graph* graph, const char* op, const std::vector<cvl_value>& inputs) {
  cvl_value output = CVL_NO_VALUE;
  succeeds(cvl_graph_add_layer(graph, op, nullptr, nullptr, inputs.data(), inputs.size(), &output, 1));
  return output;
}

}  // namespace

Handle<cvl_settings> any_settings(Choices& choose, const char* preset) {
  Handle<cvl_settings> settings = made(cvl_settings_destroy, cvl_settings_create);
  succeeds(cvl_settings_set(settings.get(), "preset", preset));
  while (choose.one_in(2)) {
    const char* key = choose.among({"size", "crop", "fill", "mean", "std", "top", "classes", "threshold", "overlap",
                                    "diou_power", "strides", "variances", "outputs", "anchors.0", "side.0", "names"});
    std::string value = choose.one_in(2) ? std::to_string(choose.real()) : std::to_string(choose.integer());
    while (choose.one_in(3)) value += "," + std::to_string(choose.integer());
    succeeds(cvl_settings_set(settings.get(), key, value.c_str()));
  }
  return settings;
}

void run_stand_in(Choices& choose) {
  const Handle<cvl_graph> graph = made(cvl_graph_destroy, cvl_graph_create);
  const int64_t side = choose.mostly(32);
  const Shape picture = choose.one_in(4) ? Shape{1, side, 32, 3} : Shape{1, choose.among({3, 3, 1}), side, 32};
  cvl_value input = CVL_NO_VALUE;
  succeeds(cvl_graph_add_input(graph.get(), "x", CVL_FLOAT32, 4, picture.data(), &input));
  // Adding it keeps the outputs from being constants.
  const cvl_value mean = add_layer(graph.get(), "Squeeze", {add_layer(graph.get(), "ReduceMean", {input})});
  const cvl_value zero = add_layer(graph.get(), "Sub", {mean, mean});
  Family family = any_family(choose);
  std::string name;
  for (Shape& shape : family.outputs) {
    for (int64_t& size : shape) size = choose.mostly(size);
    const Tensor values = make_tensor(choose, choose.one_in(4) ? any_dtype(choose) : CVL_FLOAT32, shape);
    cvl_value constant = CVL_NO_VALUE;
    succeeds(cvl_graph_add_constant(graph.get(), values.get(), &constant));
    const cvl_value sum =
        add_layer(graph.get(), "Add", {constant, add_layer(graph.get(), "CastLike", {zero, constant})});
    succeeds(cvl_graph_add_output(graph.get(), name.append("y").c_str(), sum));
  }
  const Handle<cvl_model> model = made(cvl_model_destroy, cvl_graph_build, graph.get(), make_options(choose).get());
  run_task(model.get(), any_settings(choose, family.preset).get(), choose);
}

}  // namespace convlite::fuzz
