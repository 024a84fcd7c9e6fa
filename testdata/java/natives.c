// The native methods of the programs here.
#include <jni.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

static __attribute__((noipa)) jlong call_back(JNIEnv *env, jclass class, jlong n) {
	static jmethodID f3;
	if (!f3)
		f3 = (*env)->GetStaticMethodID(env, class, "f3", "(J)J");
	return (*env)->CallStaticLongMethod(env, class, f3, n) + 1;
}

JNIEXPORT jlong JNICALL Java_Chains_f2(JNIEnv *env, jclass class, jlong n) { return call_back(env, class, n) + 1; }

pthread_mutex_t native_mutex = PTHREAD_MUTEX_INITIALIZER;
volatile int locked;

JNIEXPORT void JNICALL Java_Locks_lockNative(JNIEnv *env, jclass class) {
	pthread_mutex_lock(&native_mutex);
	locked++;
}

int *volatile nowhere;

JNIEXPORT void JNICALL Java_Crash_crash(JNIEnv *env, jclass class) { *nowhere = 1; }

static void in_fiber(void) {
	for (;;)
		pause();
}

JNIEXPORT void JNICALL Java_Fiber_enter(JNIEnv *env, jclass class) {
	static char stack[1 << 16];
	static ucontext_t fiber, back;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&back, &fiber);
}
