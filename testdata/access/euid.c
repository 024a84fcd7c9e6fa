// Built with LeakSanitizer or made set-uid by the tests.
#include "../target.h"

int main(void) { say("euid %d", geteuid()); }
