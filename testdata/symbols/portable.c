// A library that builds for any architecture with no C library.
int first(int), second(int);

static inline int twice(int value) { return first(value) + first(value + 1); }

int total(int count) {
  int sum = 0;
  for (int i = 0; i < count; i++)
    sum += twice(i) * second(sum);
  return sum;
}
