// It leaks ten objects of 1,000 bytes, and deletes ten.
struct Page {
	char bytes[1000];
};

static Page *volatile kept;

extern "C" __attribute__((noinline)) void by_new(bool deleted) {
	kept = new Page;
	if (deleted)
		delete kept;
}

int main() {
	for (int n = 0; n < 20; n++)
		by_new(n % 2);
}
