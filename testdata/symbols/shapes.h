// What the two units of the C++ program share, and so what dwz can move out of them.
namespace shapes {

template <typename T> struct Pair {
  T first, second;
  __attribute__((always_inline)) T sum() const { return first + second; }
  __attribute__((always_inline)) bool operator<(const Pair &other) const { return sum() < other.sum(); }
};

template <typename T, typename Less> inline void sort(T *items, int count, Less less) {
  for (int i = 1; i < count; i++)
    for (int j = i; j > 0 && less(items[j], items[j - 1]); j--) {
      T moved = items[j];
      items[j] = items[j - 1];
      items[j - 1] = moved;
    }
}

[[noreturn]] __attribute__((cold)) void give_up(const char *why, long value);
long median(Pair<long> *pairs, int count);
double spread(Pair<double> *pairs, int count);
long wait_for_input(long seed);

} // namespace shapes
