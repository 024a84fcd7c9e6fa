// The native half of the Ruby test programs.
#include <ruby.h>
#include <stdio.h>
#include <unistd.h>

// Keeps a call from becoming a jump.
#define STAY() __asm__ volatile("")

__attribute__((noinline)) void c_inner(void) { rb_yield(Qnil); STAY(); }
VALUE c_outer(VALUE self) { c_inner(); STAY(); return Qnil; }

// One C method that calls another, with no Ruby frame between them.
VALUE c_forward(VALUE self) { rb_funcall_passing_block(self, rb_intern("outer"), 0, 0); STAY(); return Qnil; }

VALUE c_keep_gvl(VALUE self) {
	puts("ready");
	fflush(stdout);
	for (;;) pause();
}

VALUE c_crash(VALUE self) { *(volatile int *)8 = 1; STAY(); return Qnil; }

__attribute__((noinline)) VALUE c_probed(VALUE self) { STAY(); return self; }

void Init_native(void) {
	VALUE native = rb_define_module("Native");
	rb_define_singleton_method(native, "outer", c_outer, 0);
	rb_define_singleton_method(native, "forward", c_forward, 0);
	rb_define_singleton_method(native, "keep_gvl", c_keep_gvl, 0);
	rb_define_singleton_method(native, "crash", c_crash, 0);
	rb_define_singleton_method(native, "probed", c_probed, 0);
}
