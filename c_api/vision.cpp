// The vision tasks.
#include "c_api/lists.hpp"
#include "c_api/model.hpp"
#include "lite/places.hpp"
#include "lite/vision/classifier.hpp"
#include "lite/vision/detector.hpp"
#include "lite/vision/preprocessor.hpp"
#include "lite/vision/presets.hpp"
#include "lite/vision/segmenter.hpp"

using namespace convlite;
using namespace convlite::c_api;

struct cvl_settings {
  vision::Entries entries;
};
struct cvl_classifier {
  vision::Classifier task;
};
struct cvl_detector {
  vision::Detector task;
};
struct cvl_segmenter {
  vision::Segmenter task;
};
struct cvl_preprocessor {
  vision::Preprocessor task;
};
struct cvl_predictions {
  std::vector<cvl_prediction> items;
};
struct cvl_detections {
  std::vector<cvl_detection> items;
};

namespace {

template <class Handle>
cvl_status create_task(const cvl_model* model, const cvl_settings* settings, Handle** handle, const char* name) {
  return create(handle, name, [&] {
    return decltype(Handle::task)(*need(model, "model").model,
                                  settings != nullptr ? settings->entries : vision::Entries{});
  });
}

template <class Handle>
const char* class_name(const Handle* handle, size_t label) {
  return handle != nullptr ? text_at(handle->task.names(), label) : nullptr;
}

cvl_tensor to_handle(const Tensor& tensor) { return {tensor}; }

cvl_predictions to_handle(const std::vector<vision::Prediction>& predictions) {
  cvl_predictions handle;
  for (const auto& [label, score] : predictions) handle.items.push_back({label, score});
  return handle;
}

cvl_detections to_handle(const std::vector<vision::Detection>& detections) {
  cvl_detections handle;
  for (const auto& [x1, y1, x2, y2, score, label] : detections) handle.items.push_back({x1, y1, x2, y2, score, label});
  return handle;
}

template <class Handle, class Result>
cvl_status run_task(Handle* handle, const char* name, const cvl_tensor* const* pictures, size_t count, Result** results,
                    cvl_stream stream) {
  return guard([&] {
    auto& task = need(handle, name).task;
    const std::span<Result*> out = need_array(results, count, "results");
    const std::vector<Tensor> inputs = need_tensors(pictures, count, "pictures");
    const auto on_device = std::ranges::find_if(inputs, [](const Tensor& each) { return !each.place.is_host(); });
    if (on_device != inputs.end()) order_streams(on_device->place, stream, task.stream().native());
    std::vector<std::unique_ptr<Result>> made;
    for (const auto& result : task.run(inputs)) made.push_back(std::make_unique<Result>(to_handle(result)));
    for (size_t i = 0; i < count; ++i) out[i] = made[i].release();
  });
}

}  // namespace

cvl_status cvl_settings_create(cvl_settings** settings) {
  return create(settings, "settings", [] { return vision::Entries{}; });
}

void cvl_settings_destroy(cvl_settings* settings) { delete settings; }

cvl_status cvl_settings_set(cvl_settings* settings, const char* key, const char* value) {
  return guard(
      [&] { need(settings, "settings").entries.insert_or_assign(need_text(key, "key"), need_text(value, "value")); });
}

const char* cvl_preset_name(size_t index) { return vision::preset_name(index); }

size_t cvl_predictions_count(const cvl_predictions* predictions) {
  return predictions != nullptr ? predictions->items.size() : 0;
}

const cvl_prediction* cvl_predictions_data(const cvl_predictions* predictions) {
  return predictions != nullptr ? predictions->items.data() : nullptr;
}

void cvl_predictions_destroy(cvl_predictions* predictions) { delete predictions; }

cvl_status cvl_classifier_create(const cvl_model* model, const cvl_settings* settings, cvl_classifier** classifier) {
  return create_task(model, settings, classifier, "classifier");
}

void cvl_classifier_destroy(cvl_classifier* classifier) { delete classifier; }

const char* cvl_classifier_class_name(const cvl_classifier* classifier, size_t label) {
  return class_name(classifier, label);
}

cvl_status cvl_classifier_run(cvl_classifier* classifier, const cvl_tensor* const* pictures, size_t count,
                              cvl_predictions** results, cvl_stream stream) {
  return run_task(classifier, "classifier", pictures, count, results, stream);
}

size_t cvl_detections_count(const cvl_detections* detections) {
  return detections != nullptr ? detections->items.size() : 0;
}

const cvl_detection* cvl_detections_data(const cvl_detections* detections) {
  return detections != nullptr ? detections->items.data() : nullptr;
}

void cvl_detections_destroy(cvl_detections* detections) { delete detections; }

cvl_status cvl_detector_create(const cvl_model* model, const cvl_settings* settings, cvl_detector** detector) {
  return create_task(model, settings, detector, "detector");
}

void cvl_detector_destroy(cvl_detector* detector) { delete detector; }

const char* cvl_detector_class_name(const cvl_detector* detector, size_t label) { return class_name(detector, label); }

cvl_status cvl_detector_run(cvl_detector* detector, const cvl_tensor* const* pictures, size_t count,
                            cvl_detections** results, cvl_stream stream) {
  return run_task(detector, "detector", pictures, count, results, stream);
}

cvl_status cvl_segmenter_create(const cvl_model* model, const cvl_settings* settings, cvl_segmenter** segmenter) {
  return create_task(model, settings, segmenter, "segmenter");
}

void cvl_segmenter_destroy(cvl_segmenter* segmenter) { delete segmenter; }

const char* cvl_segmenter_class_name(const cvl_segmenter* segmenter, size_t label) {
  return class_name(segmenter, label);
}

cvl_status cvl_segmenter_run(cvl_segmenter* segmenter, const cvl_tensor* const* pictures, size_t count,
                             cvl_tensor** masks, cvl_stream stream) {
  return run_task(segmenter, "segmenter", pictures, count, masks, stream);
}

cvl_status cvl_preprocessor_create(const cvl_model* model, const cvl_settings* settings,
                                   cvl_preprocessor** preprocessor) {
  return create_task(model, settings, preprocessor, "preprocessor");
}

void cvl_preprocessor_destroy(cvl_preprocessor* preprocessor) { delete preprocessor; }

const char* cvl_preprocessor_setting_key(const cvl_preprocessor* preprocessor, size_t index) {
  return preprocessor != nullptr ? key_at(preprocessor->task.settings(), index) : nullptr;
}

const char* cvl_preprocessor_setting_value(const cvl_preprocessor* preprocessor, size_t index) {
  return preprocessor != nullptr ? value_at(preprocessor->task.settings(), index) : nullptr;
}

cvl_status cvl_preprocessor_run(cvl_preprocessor* preprocessor, const cvl_tensor* const* pictures, size_t count,
                                cvl_tensor** inputs, cvl_stream stream) {
  return run_task(preprocessor, "preprocessor", pictures, count, inputs, stream);
}
