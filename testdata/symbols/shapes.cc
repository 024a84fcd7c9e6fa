#include "shapes.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

namespace shapes {

void give_up(const char *why, long value) {
  fprintf(stderr, "%s: %ld\n", why, value);
  abort();
}

#ifdef DROPPED
// Nothing calls this. With --gc-sections its DWARF is left at address zero, across the real code.
void dropped() { asm volatile(".fill 65536, 1, 0"); }
#endif

long median(Pair<long> *pairs, int count) {
  sort(pairs, count, [](const Pair<long> &a, const Pair<long> &b) { return a < b; });
  if (pairs[0].sum() < -1000)
    give_up("too low", pairs[0].sum());
  return pairs[count / 2].sum();
}

double spread(Pair<double> *pairs, int count) {
  sort(pairs, count, [](const Pair<double> &a, const Pair<double> &b) { return b < a; });
  if (count > 1000)
    give_up("too many", count);
  return pairs[0].sum() - pairs[count - 1].sum();
}

namespace {
struct Reader {
  __attribute__((always_inline)) long next() {
    char byte;
    return read(0, &byte, 1) + 1; // line: next
  }
};
} // namespace

__attribute__((noinline)) long wait_for_input(long seed) {
  puts("ready");
  fflush(stdout);
  auto once = [&]() __attribute__((always_inline)) { return Reader().next() * seed; }; // line: lambda
  return once() + 1; // line: wait_for_input
}

} // namespace shapes
