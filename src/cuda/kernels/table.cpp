#include "cuda/kernels/table.hpp"

namespace convlite::cuda {

std::vector<Kernel> general_kernels() { return {}; }

}  // namespace convlite::cuda
