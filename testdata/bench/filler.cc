// Linked many times over, this makes a program with much DWARF. All of it is local, so each copy stays.
#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

struct Order {
	std::string customer;
	std::vector<double> prices;
};

__attribute__((used)) std::size_t rank(const std::vector<Order> &orders) {
	std::map<std::string, Order> latest;
	std::unordered_map<std::size_t, std::vector<Order>> by_size;
	for (const Order &order : orders) {
		latest[order.customer] = order;
		by_size[order.prices.size()].push_back(order);
	}
	for (auto &[size, alike] : by_size)
		std::sort(alike.begin(), alike.end(), [](const Order &a, const Order &b) { return a.prices < b.prices; });
	return latest.size() + by_size.size();
}

} // namespace
