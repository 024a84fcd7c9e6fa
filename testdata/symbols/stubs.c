// Calls through each kind of stub: an import, an import whose address is taken too, and an IFUNC.
#include <stdlib.h>
#include <string.h>

static int quick(void) { return 3; }
static void *choose(void) { return quick; }
int chosen(void) __attribute__((ifunc("choose")));

void *volatile taken;

int main(int argc, char **argv) {
    taken = strlen;
    int sum = strcmp(argv[0], argv[1]);
    sum += strlen(argv[0]);
    return sum + chosen();
}
