// With no argument, a deadlock of two std::mutex; with one, an exception that nothing catches.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace bank {
std::mutex ledger, accounts;
std::atomic<int> arrived;

void transfer(std::mutex *from, std::mutex *to) {
	std::lock_guard<std::mutex> first(*from);
	for (arrived++; arrived < 2;) std::this_thread::yield();
	std::lock_guard<std::mutex> second(*to);
}
}

int main(int argc, char **) {
	if (argc > 1) throw std::out_of_range("no such account");
	std::thread other(bank::transfer, &bank::ledger, &bank::accounts);
	std::puts("ready");
	std::fflush(stdout);
	bank::transfer(&bank::accounts, &bank::ledger);
	other.join();
}
