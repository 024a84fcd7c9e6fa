// An optimised C++ program in two units. LARGE brings in much of the standard library.
#include "shapes.h"

#ifdef LARGE
#include <map>
#include <regex>
#include <sstream>

static long count_words(const char *text) {
  std::map<std::string, long> counts;
  std::istringstream words(text);
  for (std::string word; words >> word;)
    counts[std::regex_replace(word, std::regex("[^a-z]+"), "")]++;
  return counts.size();
}
#else
static long count_words(const char *text) { return *text; }
#endif

using shapes::Pair;

template <typename T> __attribute__((noinline)) static void fill(Pair<T> *pairs, int count, int seed) {
  for (int i = 0; i < count; i++) {
    pairs[i] = {T(i * seed % 7), T(i * seed % 11)};
    if (pairs[i].sum() > 100)
      shapes::give_up("too high", i);
  }
  shapes::sort(pairs, count, [](const Pair<T> &a, const Pair<T> &b) { return a.first < b.first; });
}

int main(int argc, char **argv) {
  Pair<long> whole[64];
  Pair<double> real[64];
  fill(whole, 8 + argc, argc);
  fill(real, 8 + argc, argc + 1);
  long seed = shapes::median(whole, 8 + argc) + shapes::spread(real, 8 + argc) + count_words(argv[0]);
  return shapes::wait_for_input(seed) == 0; // line: main
}
