// C++ names, and the marker that libstdc++ has at each throw.
#include <stdexcept>

namespace geometry {
struct Square {
	__attribute__((noipa)) int area(int side) const { return side * side; }
	__attribute__((noipa)) double area(double side) const { return side * side; }
};
}

__attribute__((noipa)) static void fail() { throw std::runtime_error("no"); }

int main() {
	geometry::Square square;
	square.area(2), square.area(3), square.area(1.5);
	try {
		fail();
	} catch (const std::exception &) {
	}
}
