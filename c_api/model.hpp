// The handle of a model.
#pragma once

#include "c_api/handles.hpp"
#include "c_api/lists.hpp"
#include "lite/context_pool.hpp"

struct cvl_port {
  convlite::Port port;
};

struct cvl_model {
  explicit cvl_model(std::shared_ptr<const convlite::Model> made);

  std::shared_ptr<const convlite::Model> model;
  mutable convlite::ContextPool contexts;
  convlite::c_api::Listed<std::string> metadata{model->metadata()};
  std::vector<cvl_port> inputs;
  std::vector<cvl_port> outputs;
};
