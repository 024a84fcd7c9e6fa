// Makes a system call that does not exist, and then one that fails, three times over.
#include "../target.h"

int main(void) {
	for (int i = 0; i < 3; i++) {
		syscall(SYS_tuxcall);
		if (chdir("/no/such/place") == 0)
			return 1;
	}
}
