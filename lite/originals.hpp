// Frees the file's weights as a model's first plan packs them, and writes them back if they are ever needed again.
#pragma once

#include "graph/backend.hpp"
#include "graph/exact_copies.hpp"

namespace convlite {

class Originals {
 public:
  /// Frees the large weights of a step that is prepared, if no other step reads them and it has an exact copy.
  void release(const Program& program, const Step& step, Constants& constants);
  /// Until this has been called, no constant of the network may be read.
  void restore(const Backend& backend);

 private:
  ExactCopy released_;
};

}  // namespace convlite
