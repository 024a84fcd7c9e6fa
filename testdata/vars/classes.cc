// C++'s own kinds of value. The innermost frame crashes.
extern "C" int puts(const char *);

#define KEEP __attribute__((noinline))
#define USE(x) __asm__ volatile("" : : "g"(x) : "memory")

volatile int one = 1;
int *volatile nowhere;

namespace bank {

enum class State : unsigned char { Open, Frozen = 200 };

struct Reason {
	const char *text;
};

struct Entity {
	int id;
	virtual ~Entity() {}
};

struct Account : Entity {
	static int count;
	long balance;
	State state;
	int withdraw(const long &amount, Reason &&reason);
};

// It is passed by an invisible reference.
struct Receipt {
	int number;
	explicit Receipt(int n) : number(n) {}
	Receipt(const Receipt &other) : number(other.number) { USE(this); }
};

KEEP int Account::withdraw(const long &amount, Reason &&reason) {
	if (!one) // or gcc would keep callers' values in registers that no call has to preserve
		puts("");
	*nowhere = amount;
	USE(this); USE(&amount); USE(&reason);
	return balance;
}

template <typename T> KEEP int audit(Account &account, T limit, Receipt receipt) {
	long amount = 250 * one;
	auto pay = [&account, amount](int times) __attribute__((noinline)) { return account.withdraw(amount * times, {"rent"}) + 1; };
	int result = pay(2 * one);
	USE(&account); USE(&receipt); USE(limit);
	return result;
}

} // namespace bank

int main() {
	bank::Account account;
	account.id = 7;
	account.balance = -100;
	account.state = bank::State::Frozen;
	decltype(nullptr) nothing = nullptr;
	char16_t wide = u'z';
	USE(&nothing); USE(&wide);
	return bank::audit<short>(account, 99 * one, bank::Receipt(31)) + 1;
}
