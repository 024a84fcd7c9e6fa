// Throws through frames with destructors, and calls virtual functions. The argument is the number of rounds.
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#define APART __attribute__((noinline))

static volatile long sink;

struct Guard {
    APART ~Guard() { sink = sink + 1; }
};

struct Shape {
    virtual ~Shape() = default;
    virtual long area(long n) = 0;
};

struct Named {
    virtual ~Named() = default;
    virtual std::string name() = 0;
};

// The second base class is reached through thunks.
struct Square : Named, Shape {
    std::string name() override { return "a name too long to be stored in place"; }
    long area(long n) override {
        if (n < 0) throw std::range_error(name());
        return n * n;
    }
};

APART long measure(Shape &shape, long n) {
    Guard guard;
    return shape.area(n) + 1;
}

APART long through(const std::function<long(long)> &f, long n) { return f(n) + 1; }

int main(int argc, char **argv) {
    std::unique_ptr<Shape> shape = std::make_unique<Square>();
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
        std::map<long, std::string> seen;
        for (long n = 3; n >= -1; n--) {
            try {
                seen[n] = std::to_string(through([&](long m) { return measure(*shape, m); }, n));
            } catch (const std::exception &error) {
                seen[n] = error.what();
            }
        }
        sink = static_cast<long>(seen.size());
    }
}
