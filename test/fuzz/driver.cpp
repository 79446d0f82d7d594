// Runs a target on its seeds, and then on a fixed series of their mutations, without a fuzzing engine.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <vector>

#include "target.hpp"

using namespace convlite::fuzz;

namespace {

constexpr size_t kLongestInput = 1 << 16;

std::string_view current;

void save_current(int signal) {
  constexpr std::string_view kNote = "convlite_fuzz: the input that failed is in the file crash-input\n";
  const int file = open("crash-input", O_WRONLY | O_CREAT | O_TRUNC, 0644);
  if (write(file, current.data(), current.size()) >= 0) std::ignore = write(STDERR_FILENO, kNote.data(), kNote.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void read_inputs(const std::filesystem::path& path, std::vector<std::string>& inputs) {
  if (std::filesystem::is_directory(path)) {
    for (const auto& entry : std::filesystem::directory_iterator(path)) read_inputs(entry, inputs);
    return;
  }
  std::string& input = inputs.emplace_back(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(input.data(), std::ssize(input));
}

}  // namespace

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): wrong usage may end it so.
  const Target& target = start(count, arguments);
  std::map<std::string, long> flags{{"-runs", 0}, {"-seed", 1}, {"-timeout", 120}};  // As libFuzzer names them.
  std::vector<std::string> inputs;
  for (const std::string argument : std::span(arguments, count).subspan(1)) {
    const size_t equals = argument.find('=');
    if (!argument.starts_with('-')) {
      read_inputs(argument, inputs);
    } else if (!argument.starts_with("--")) {
      flags.at(argument.substr(0, equals)) = std::stol(argument.substr(equals + 1));
    }
  }
  const long runs = flags["-runs"];
  const auto try_watched = [&, seconds = flags["-timeout"]](std::string_view input) {
    current = input;
    alarm(seconds);
    return try_input(target, input);
  };
  std::ranges::sort(inputs);
  for (const int signal : {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) std::signal(signal, save_current);

  const size_t seeds = inputs.size();
  long results = 0;
  for (const std::string& input : inputs) results += try_watched(input) ? 1 : 0;
  Choices choose(flags["-seed"]);
  for (long run = 0; run < runs && seeds > 0; ++run) {
    const std::string& other = choose.one_in(2) ? choose.among(inputs) : std::string();
    std::string input = target.mutate(choose.among(inputs), other, choose).substr(0, kLongestInput);
    if (!try_watched(input)) continue;
    ++results;
    inputs.push_back(std::move(input));
  }
  std::printf("%s: %zu seeds and %ld mutations, of which %ld ran to a result\n", std::string(target.name).c_str(),
              seeds, runs, results);
  // Inputs that are nearly all refused would leave the kernels untried.
  return results > runs / 10 ? 0 : 1;
}
