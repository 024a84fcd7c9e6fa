// An interactive program: it echoes lines, survives the first Ctrl-C, and stops itself on "stop".
#include "../target.h"

static void interrupted(int number) {
	(void)!write(1, "caught it\n", 10);
	signal(number, SIG_DFL);
}

int main(void) {
	signal(SIGINT, interrupted);
	say("ready %d", getpid());
	for (char line[80]; fgets(line, sizeof line, stdin); say("heard %s", line))
		if (!strcmp(line, "stop\n"))
			raise(SIGTSTP);
}
