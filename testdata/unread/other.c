// What fpstack sees of a Ruby or a PHP in a version that it does not read. Link it with -rdynamic, and strip it.
#include <stdio.h>

#ifdef RUBY
const int ruby_api_version[3] = {RUBY, 0, 0};
void rb_gc_count(void) {}
#else
const char build_id[] = "API" PHP ",NTS";
void zend_execute(void) {}
#endif

// Frames with no name, for which a debug package would otherwise be advised.
static __attribute__((noinline)) int descend(int left) {
	if (left > 0)
		return descend(left - 1) + 1;
	puts("ready");
	fflush(stdout);
	return getchar();
}

int main(void) { return descend(5); }
