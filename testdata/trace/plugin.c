// A library for subject.c to load and unload.
#include "marks.h"

enum { mark_delay = 0 };
SEMAPHORE(plugin_tick);

APART static int chosen(int n) { return n + 1; }
static void *choose(void) { return chosen; }
int plugin_pick(int) __attribute__((ifunc("choose")));

APART int plugin_work(int n) {
	if (plugin_tick_semaphore)
		STAP_PROBE1(plugin, tick, n);
	MARK(in_plugin);
	return plugin_pick(n) * 2;
}
