// An application that exports a function of Lua's, and with an argument waits inside it.
#include <stdio.h>

__attribute__((noinline)) int lua_pcall(void) {
	puts("ready");
	fflush(stdout);
	return getchar() + 1;
}

int main(int argc, char **argv) {
	if (argc > 1)
		return lua_pcall() + 1;
	puts("ready");
	fflush(stdout);
	return getchar();
}
